#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/measure.hpp"
#include "format/export/ordered_sink.hpp"

namespace tailfin::exports {
namespace {

using model::Id;

// The format has no way to escape its separator.
std::string FoldedName(std::string_view name) {
  std::string text = name.empty() ? "[unknown]" : Printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return text;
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
        if (!rank_ || measure.rank <= *rank_) Add(chunk.constants, table, measure);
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
    for (const auto& [line, weight] : lines_) output_.Write(fmt::format("{} {}\n", line, weight));
  }

 private:
  void Add(const model::Constants& constants, const model::EventTable& table,
           const Measure& measure) {
    // Readers call the number "samples". Unknown types share a rank but not a unit.
    const bool counts = measure.is_sampled_time || !measure.is_known;
    for (size_t row = 0; row < table.rows(); ++row) {
      if (!measure.Includes(constants, table, row)) continue;
      if (measure.rank != rank_) {
        rank_ = measure.rank;
        lines_.clear();
        std::fill(weights_.begin(), weights_.end(), 0);
      }
      AddWeight(counts ? 1 : measure.Weight(table, row), weights_[table.stack(row)]);
    }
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
  std::map<std::string, int64_t> lines_;
};

}  // namespace

std::unique_ptr<model::Sink> MakeFolded(Output& output) { return std::make_unique<Folded>(output); }

}  // namespace tailfin::exports
