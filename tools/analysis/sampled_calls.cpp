#include "tools/analysis/sampled_calls.hpp"

#include <utility>

#include "format/export/measure.hpp"
#include "tools/analysis/call_tree.hpp"

namespace tailfin::analysis {

void SampledCalls::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    for (const exports::Measure& measure : exports::MeasuresOf(chunk.constants.types[table.type])) {
      if (!measure.is_known || measure.name != "cpu") continue;
      for (size_t row = 0; row < table.rows(); ++row) {
        if (measure.Includes(chunk.constants, batch.strings, table, row))
          by_stack_[table.stack(row)] += measure.Count(table, row);
      }
    }
  }
}

void SampledCalls::EndChunk(const model::Chunk& chunk) {
  struct Sum {
    uint64_t samples = 0;
    model::Id counted_for = model::kNone;  // A call that recurs in a stack counts once.
  };
  if (only_beside_ != nullptr && only_beside_->methods.empty()) by_stack_.clear();
  const model::Constants& constants = chunk.constants;
  const auto is_java = [&](const model::Frame& frame) {
    return constants.methods[frame.method].holder != model::kNone;
  };
  std::map<std::tuple<model::Id, int32_t, model::Id>, Sum> calls;
  for (const auto& [stack, count] : std::exchange(by_stack_, {})) {
    const std::vector<model::Id>& frames = constants.stacks[stack].frames;
    for (size_t depth = 1; depth < frames.size(); ++depth) {
      const model::Frame& caller = constants.frames[frames[depth]];
      const model::Frame& callee = constants.frames[frames[depth - 1]];
      if (!is_java(caller) || !is_java(callee)) continue;
      Sum& sum = calls[{caller.method, caller.line, callee.method}];
      if (std::exchange(sum.counted_for, stack) != stack) sum.samples += count;
    }
  }
  for (const auto& [call, sum] : calls) {
    const auto [caller, line, callee] = call;
    samples[{DescribeMethod(constants, caller).name, line,
             DescribeMethod(constants, callee).name}] += sum.samples;
  }
}

}  // namespace tailfin::analysis
