#include "tools/cli/missed_time.hpp"

#include <utility>

#include "format/model/cpu_count.hpp"

namespace tailfin::cli {

void MissedTime::BeginChunk(const model::Chunk& chunk) {
  host_ = chunk.process.host;
  has_command_ |= std::cmp_equal(chunk.process.pid, usage_.pid);
  next_.BeginChunk(chunk);
}

void MissedTime::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    const auto field =
        type.name == model::CpuCountType().name ? type.FindField("cpuTime") : std::nullopt;
    for (size_t row = 0; field && row < table.rows(); ++row) {
      counted_ = static_cast<model::Nanos>(counted_ + table.field(*field, row));
    }
  }
  next_.Write(chunk, batch);
}

uint64_t MissedTime::AddRest() {
  // The kernel takes a moment to dismantle each process, which alone deserves no entry.
  constexpr model::Nanos kLeastRest = 10 * model::kMillisecond;
  const model::Nanos own = has_command_ ? 0 : usage_.own;
  const model::Nanos rest = usage_.with_descendants - own - std::max<model::Nanos>(counted_, 0);
  const uint64_t events = own != 0 ? AddProcess(usage_.pid, usage_.name, own) : 0;
  return events + (rest >= kLeastRest ? AddProcess(0, "[other processes]", rest) : 0);
}

uint64_t MissedTime::AddProcess(pid_t pid, const std::string& name, model::Nanos cpu_time) {
  const model::Nanos now = model::Now();
  const auto time = static_cast<uint64_t>(now), weight = static_cast<uint64_t>(cpu_time);
  model::Chunk chunk{{static_cast<uint32_t>(pid), name, host_, time}, {now, now}, {}};
  model::Constants& constants = chunk.constants;
  const model::Id method = constants.methods.Add({.name = std::string(model::kNotSampledFrame)});
  const model::Id frame =
      constants.frames.Add({.method = method, .kind = model::FrameKind::kNative});
  model::Batch batch;
  const auto add = [&](const model::EventType& type) -> model::EventTable& {
    return batch.tables.emplace_back(constants.types.Add(type), type.fields.size());
  };
  add(model::CpuSampleType())
      .AddRow({time, 0, model::kNone, constants.stacks.Add({{frame}}),
               batch.strings.Add("STATE_RUNNABLE"), weight, batch.strings.Add("native")});
  const std::string_view sampler =
      model::kCpuSamplerNames[static_cast<size_t>(model::CpuSampler::kMissed)];
  add(model::CpuCountType())
      .AddRow({time, 0, model::kNone, model::kNone, weight, weight, 0, batch.strings.Add(sampler)});
  next_.BeginChunk(chunk);
  next_.Write(chunk, batch);
  next_.EndChunk(chunk);
  return batch.rows();
}

}  // namespace tailfin::cli
