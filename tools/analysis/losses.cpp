#include "tools/analysis/losses.hpp"

#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/model/loss.hpp"

namespace tailfin::analysis {

void Losses::Write(const model::Chunk& chunk, const model::Batch& batch) {
  dropped_ += model::CountDropped(chunk.constants, batch);
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    if (type.name != model::kLossTypeName) continue;
    const auto count = type.FindField("count");
    const auto amount = type.FindField("amount");
    const auto cause = type.FindField("cause");
    for (size_t row = 0; row < table.rows(); ++row) {
      const auto text = cause ? exports::CellText(type.fields[*cause], table.field(*cause, row),
                                                  chunk.constants, batch.strings)
                              : "the JDK's recorder could not keep up";
      losses_.push_back({{table.start(row), table.end(row)},
                         chunk.process.pid,
                         text.value_or("unknown"),
                         count ? table.field(*count, row) : 1,
                         amount ? table.field(*amount, row) : 0});
    }
  }
}

uint64_t Losses::gaps() const {
  return std::count_if(losses_.begin(), losses_.end(),
                       [](const Loss& loss) { return loss.events == 0; });
}

std::string Losses::Describe() const {
  std::string events = dropped_ == 0 ? "" : "lost " + Counted(dropped_, "event");
  if (gaps() == 0) return events;
  return events + (events.empty() ? "" : " and ") + "has " + Counted(gaps(), "gap") +
         " of unknown size";
}

}  // namespace tailfin::analysis
