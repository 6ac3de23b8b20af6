#include "daemon/features/observe/observations.hpp"

#include "daemon/ingest/java_frames.hpp"
#include "daemon/ingest/native_frames.hpp"
#include "daemon/ingest/request_context.hpp"
#include "daemon/ingest/thread_slots.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using model::Unit;

constexpr size_t kMaxSamples = 1 << 18;
constexpr size_t kMaxNewFrames = 1 << 22;

// The agent has the same types.
const model::EventType& TypeOf(Observation::Kind kind) {
  static const std::array<model::EventType, 3> types{{
      model::CpuSampleType(),
      {"tailfin.CounterSample",
       "Counter Sample",
       false,
       true,
       "sampledThread",
       {{"counter", FieldKind::kString}, {"count", FieldKind::kLong}}},
      {"tailfin.WallSample",
       "Waiting Thread Sample",
       false,
       true,
       "sampledThread",
       {{"state", FieldKind::kString}, {"wallTime", FieldKind::kLong, Unit::kNanoseconds}}},
  }};
  return types[static_cast<size_t>(kind)];
}

const model::EventType& WallTypeWithContext() {
  static const model::EventType type = [] {
    model::EventType longer = TypeOf(Observation::Kind::kWall);
    AddContextFields(longer);
    return longer;
  }();
  return type;
}

// Once the agent has introduced a thread, its entry is kept for the chunks in which it only waits.
model::Id AddThread(ObservedThread& thread, ChunkSeries& series) {
  const wire::TraceId known = series.definitions().FindThread(thread.entry.os_id);
  if (known != 0 && known != thread.entry.trace_id) {
    thread.id = series.resolver().Resolve(wire::Artifact::kThread, known);
    thread.entry = series.chunk().constants().threads[thread.id];
    thread.entry.trace_id = known;
  } else if (thread.generation != series.generation()) {
    thread.id = series.chunk().AddThread(thread.entry);
  }
  thread.generation = series.generation();
  return thread.id;
}

model::Id AddStack(ObservedStack& stack, ChunkSeries& series) {
  if (std::exchange(stack.generation, series.generation()) == series.generation()) return stack.id;
  OpenChunk& chunk = series.chunk();
  if (!stack.stand_in.empty()) return stack.id = AddStandInStack(stack.stand_in, chunk);
  model::Stack added{{}, stack.native.truncated};
  AppendNativeFrames(stack.native, chunk, added);
  AppendJavaFrames(stack.java, chunk, added);
  return stack.id = chunk.AddStack(std::move(added));
}

bool IsAgentThread(const model::Thread& thread, pid_t process) {
  return process != 0 && thread.trace_id != (kObservedThread | process) &&
         wire::IsNameOfAgentThread(thread.os_name);
}

// Every CPU sample comes with a tally, which is nearly always the only one.
CpuTally& AnyTally(Observations& observations) {
  auto& cpu = observations.cpu;
  return cpu.empty() ? cpu[model::CpuSampler::kProcessorClock] : cpu.begin()->second;
}

void WriteCpuTally(model::CpuSampler sampler, const CpuTally& tally, OpenChunk& chunk) {
  const auto now = static_cast<uint64_t>(model::Now());
  const auto cell = [](model::Nanos time) { return static_cast<uint64_t>(time); };
  if (tally.unsampled != 0) {
    const model::Id stack = AddStandInStack(model::kNotSampledFrame, chunk);
    chunk.Table(chunk.AddType(model::CpuSampleType()))
        .AddRow({now, 0, model::kNone, stack, chunk.AddString("STATE_RUNNABLE"),
                 cell(tally.unsampled), chunk.AddString("native")});
  }
  const uint32_t name = chunk.AddString(model::kCpuSamplerNames.at(static_cast<size_t>(sampler)));
  chunk.Table(chunk.AddType(model::CpuCountType()))
      .AddRow({now, 0, model::kNone, model::kNone, cell(tally.counted),
               cell(tally.unsampled + tally.stackless), cell(tally.excluded), name});
}

}  // namespace

model::Id AddStandInStack(std::string_view name, OpenChunk& chunk) {
  return chunk.AddStack({{chunk.AddStandInFrame(name)}});
}

model::Thread DescribeThread(const ProcessThreads& process, pid_t thread) {
  return {kObservedThread | thread, static_cast<uint64_t>(process.InnerId(thread)),
          process.Name(thread)};
}

void Observations::Add(Observation sample) {
  if (samples.size() >= kMaxSamples || frames >= kMaxNewFrames) {
    ++lost;
    if (sample.kind == Observation::Kind::kCpu) AnyTally(*this).unsampled += sample.weight;
    return;
  }
  if (sample.stack.use_count() == 1) {
    frames += sample.stack->native.frames.size() + sample.stack->java.frames.size();
  }
  samples.push_back(std::move(sample));
}

void Observations::TakeFrom(Observations& other) {
  for (const auto& [sampler, more] : other.cpu) {
    CpuTally& tally = cpu[sampler];
    tally.counted += more.counted;
    tally.unsampled += more.unsampled;
    tally.stackless += more.stackless;
    tally.excluded += more.excluded;
  }
  if (other.cpu_position) cpu_position = other.cpu_position;
  for (Observation& sample : other.samples) Add(std::move(sample));
  notices.insert(notices.end(), other.notices.begin(), other.notices.end());
  if (other.fault) fault = other.fault;
  lost += other.lost;
  other = {};
}

void WriteObservations(Observations observations, const ThreadChoice& choice, ChunkSeries& series) {
  OpenChunk& chunk = series.chunk();
  for (const Observation& sample : observations.samples) {
    const bool is_cpu = sample.kind == Observation::Kind::kCpu;
    if (sample.thread && !IsSelected(choice.pattern, sample.thread->entry, series.definitions())) {
      if (is_cpu) AnyTally(observations).excluded += sample.weight;
      continue;
    }
    if (sample.thread && IsAgentThread(sample.thread->entry, choice.process_of_agent)) {
      if (is_cpu) AnyTally(observations).unsampled += sample.weight;
      continue;
    }
    const auto time = static_cast<uint64_t>(sample.time);
    const auto weight = static_cast<uint64_t>(sample.weight);
    const model::Id thread = sample.thread ? AddThread(*sample.thread, series) : model::kNone;
    const model::Id stack = sample.stack ? AddStack(*sample.stack, series) : model::kNone;
    const uint32_t text = chunk.AddString(sample.text);
    const bool has_context = !sample.context.empty();
    model::EventTable& table =
        chunk.Table(chunk.AddType(has_context ? WallTypeWithContext() : TypeOf(sample.kind)));
    if (is_cpu) {
      table.AddRow({time, 0, thread, stack, chunk.AddString("STATE_RUNNABLE"), weight, text});
    } else if (has_context) {
      model::Column* column = table.columns.data();
      for (const uint64_t cell :
           std::initializer_list<uint64_t>{time, 0, thread, stack, text, weight})
        column++->push_back(cell);
      AddContextCells(sample.context, chunk, column);
    } else {
      table.AddRow({time, 0, thread, stack, text, weight});
    }
  }
  for (const auto& [sampler, tally] : observations.cpu) WriteCpuTally(sampler, tally, chunk);
  if (const std::optional<ObservedFault>& fault = observations.fault) {
    const model::Id thread = AddThread(*fault->thread, series);
    WriteFatalSignal(fault->signal, thread, AddStack(*fault->stack, series), chunk);
  }
  const model::Nanos now = model::Now();
  for (const std::string& notice : observations.notices) chunk.AddNotice(notice);
  if (observations.lost != 0) {
    chunk.AddLoss({{now, now}, "sampling from outside fell behind", observations.lost});
  }
}

}  // namespace tailfin::daemon
