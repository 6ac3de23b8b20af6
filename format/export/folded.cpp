#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/held_time.hpp"
#include "format/export/measure.hpp"
#include "format/export/ordered_sink.hpp"
#include "format/model/sample_period.hpp"

namespace tailfin::exports {
namespace {

using model::Id;

// The format has no way to escape its separator.
std::string FoldedName(std::string_view name) {
  std::string text = name.empty() ? "[unknown]" : Printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return text;
}

// Samples whose file states no interval are bare counts. They are all written, whatever they
// sample, as async-profiler's converter does, and rank after CPU time.
int FoldedRank(const Measure& measure) {
  return measure.is_sampled_time && !measure.has_weight() ? 3 : 2 * measure.rank;
}

// A folded file has room for one measure, so this keeps the best that it has met.
class Folded final : public model::Sink {
 public:
  explicit Folded(Output& output) : output_(output) {}

  void BeginChunk(const model::Chunk& chunk) override {
    weights_.assign(chunk.constants.stacks.count() + 1, 0);
    names_.Reset(chunk.constants.methods.count());
  }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    for (const model::EventTable& table : batch.tables) {
      const model::EventType& type = chunk.constants.types[table.type];
      if (!type.has_stack) continue;
      for (const Measure& measure : MeasuresOf(type)) {
        if (!rank_ || FoldedRank(measure) <= *rank_) Add(chunk, batch.strings, table, measure);
      }
    }
  }

  void EndChunk(const model::Chunk& chunk) override {
    for (Id stack = 0; stack < weights_.size(); ++stack) {
      if (weights_[stack] != 0) AddWeight(weights_[stack], lines_[Line(chunk.constants, stack)]);
    }
  }

  void Finish() override {
    if (!rank_) throw Error(fmt::format(kNoStacksMessage, ".folded"));
    live_.ForEach([&](const Lines& list) {
      for (const auto& [line, weight] : list) AddWeight(weight, lines_[line]);
    });
    const model::Nanos period = period_ ? period_->Choose() : 1;
    uint64_t before = 0;
    for (const auto& [line, weight] : lines_) {
      const uint64_t number = model::PeriodsIn(before, weight, period);
      before += weight;
      if (number != 0) output_.Write(fmt::format("{} {}\n", line, number));
    }
  }

 private:
  using Lines = std::map<std::string, int64_t>;

  void Add(const model::Chunk& chunk, const model::Strings& strings, const model::EventTable& table,
           const Measure& measure) {
    const bool is_live = measure.is_known && measure.name == "live";
    for (size_t row = 0; row < table.rows(); ++row) {
      if (!measure.Includes(chunk.constants, strings, table, row)) continue;
      if (FoldedRank(measure) != rank_) ChangeTo(measure);
      // Unknown types share a rank but not a unit.
      const int64_t weight = measure.is_known ? scale_.Weigh(measure, chunk, table, row) : 1;
      if (period_)
        period_->Add(weight / measure.Count(table, row), chunk.constants, table.stack(row));
      if (!is_live) {
        AddWeight(weight, weights_[table.stack(row)]);
      } else if (Lines* const list = live_.For(chunk.process, measure.ListedAt(table, row))) {
        AddWeight(weight, (*list)[Line(chunk.constants, table.stack(row))]);
      }
    }
  }

  void ChangeTo(const Measure& measure) {
    rank_ = FoldedRank(measure);
    lines_.clear();
    live_ = {};
    std::fill(weights_.begin(), weights_.end(), 0);
    period_.reset();
    // Flame graph tools call the number "samples".
    if (measure.is_sampled_time && measure.has_weight()) period_.emplace();
  }

  std::string Line(const model::Constants& constants, Id id) {
    const model::Stack& stack = constants.stacks[id];
    if (stack.frames.empty() && !stack.truncated) return std::string(kNoStackFrame);
    std::string line(stack.truncated ? kTruncatedFrame : "");
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
      const Id method = constants.frames[*frame].method;
      if (!line.empty()) line += ';';
      line += names_.Get(method, [&] { return FoldedName(constants.MethodName(method)); });
    }
    return line;
  }

  Output& output_;
  std::optional<int> rank_;
  std::vector<int64_t> weights_;  // By stack of the chunk.
  TextCache names_;
  Lines lines_;
  Scale scale_;
  LastLists<Lines> live_;
  std::optional<model::PeriodChooser> period_;  // If the weights are sampled time.
};

}  // namespace

std::unique_ptr<model::Sink> MakeFolded(Output& output) { return std::make_unique<Folded>(output); }

}  // namespace tailfin::exports
