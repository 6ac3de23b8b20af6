#include "daemon/features/observe/observations.hpp"

#include "daemon/ingest/java_frames.hpp"
#include "daemon/ingest/native_frames.hpp"
#include "daemon/ingest/request_context.hpp"
#include "daemon/ingest/thread_slots.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;

constexpr size_t kMaxSamples = 1 << 18;
constexpr size_t kMaxNewFrames = 1 << 22;

// The agent has the same type.
const model::EventType& CounterSampleType() {
  static const model::EventType type{
      "tailfin.CounterSample",
      "Counter Sample",
      false,
      true,
      "sampledThread",
      {{"counter", FieldKind::kString}, {"count", FieldKind::kLong}}};
  return type;
}

const model::EventType& WallTypeWithContext() {
  static const model::EventType type = [] {
    model::EventType longer = model::WallSampleType();
    AddContextFields(longer);
    return longer;
  }();
  return type;
}

// Once the agent has introduced a thread, its entry is kept for the chunks in which it only waits.
model::Id AddThread(ObservedThread& thread, ChunkSeries& series) {
  const wire::TraceId known = series.definitions().FindThread(thread.entry.os_id);
  // One system thread may be several Java threads in turn, and a wait may be written after its end.
  const auto is_same_java_thread = [&] {
    const auto told = series.definitions().Find(wire::Artifact::kThread, known);
    return thread.entry.java_id == 0 || (told && told->number(1) == thread.entry.java_id);
  };
  if (known != 0 && known != thread.entry.trace_id && is_same_java_thread()) {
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
  for (const std::string& function : stack.kernel) {
    added.frames.push_back(chunk.AddStandInFrame(function, model::FrameKind::kKernel));
  }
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

// Mission Control loses and repeats events if one ends exactly when another begins or ends, as
// those of one round would. So each thread's end a few nanoseconds early.
uint64_t Unaligned(uint64_t duration, const Observation& sample) {
  constexpr uint64_t kMostNanos = 997;
  return duration > kMostNanos ? duration - 1 - sample.thread->entry.os_id % kMostNanos : duration;
}

// Looking a type up costs more than adding a row.
class SampleWriter {
 public:
  SampleWriter(RecentStacks& recent, ChunkSeries& series) : recent_(recent), series_(series) {}

  void Write(const Observation& sample) {
    const model::Id thread = sample.thread ? AddThread(*sample.thread, series_) : model::kNone;
    if (sample.kind == Observation::Kind::kRunnable) return WriteRunnable(sample, thread);
    const model::Id stack = sample.stack ? AddStack(*sample.stack, series_) : model::kNone;
    const auto time = static_cast<uint64_t>(sample.time);
    const auto weight = static_cast<uint64_t>(sample.weight);
    if (sample.kind == Observation::Kind::kWall) return WriteWall(sample, thread, stack);
    const uint32_t text = chunk_.AddString(sample.text);
    if (sample.kind == Observation::Kind::kCounter) {
      return TableOf(CounterSampleType()).AddRow({time, 0, thread, stack, text, weight});
    }
    TableOf(model::CpuSampleType())
        .AddRow({time, 0, thread, stack, chunk_.AddString("STATE_RUNNABLE"), weight, text});
    recent_.Note(series_, thread, stack);
  }

 private:
  model::EventTable& TableOf(const model::EventType& type) {
    model::Id& id = types_[&type];
    if (id == model::kNone) id = chunk_.AddType(type);
    return chunk_.Table(id);
  }

  uint32_t TextOrNull(std::string_view text) { return text.empty() ? 0 : chunk_.AddString(text); }

  void WriteWall(const Observation& sample, model::Id thread, model::Id stack) {
    const WaitCause& cause = *sample.cause;
    const bool has_context = !sample.context.empty();
    model::Column* column =
        TableOf(has_context ? WallTypeWithContext() : model::WallSampleType()).columns.data();
    const auto duration = static_cast<int64_t>(Unaligned(sample.end - sample.time, sample));
    for (const int64_t cell : std::initializer_list<int64_t>{
             sample.time, duration, thread, stack, TextOrNull(cause.state), sample.weight,
             TextOrNull(NameOf(cause.reason)), TextOrNull(cause.lock), TextOrNull(cause.owner),
             TextOrNull(cause.pinned)}) {
      column++->push_back(cell);
    }
    if (has_context) AddContextCells(sample.context, chunk_, column);
  }

  // Nothing tells where a thread stands while it waits for a processor. It was interrupted in, or
  // was about to run, the code that its CPU samples show. Without any, it has just been woken.
  void WriteRunnable(const Observation& sample, model::Id thread) {
    constexpr model::Nanos kLightestPart = 10 * model::kMillisecond;
    std::vector<model::Id> stacks =
        recent_.Take(series_, thread, std::max<model::Nanos>(sample.weight / kLightestPart, 1));
    if (stacks.empty()) {
      stacks.push_back(sample.stack ? AddStack(*sample.stack, series_)
                                    : AddStandInStack(model::kNotSampledFrame, chunk_));
    }
    Apportioner weights(sample.weight, std::ssize(stacks));
    Apportioner spans(sample.end - sample.time, std::ssize(stacks));
    auto time = static_cast<uint64_t>(sample.time);
    for (const model::Id stack : stacks) {
      const auto span = static_cast<uint64_t>(spans.Take(1));
      TableOf(model::RunnableSampleType())
          .AddRow({time, Unaligned(span, sample), thread, stack,
                   static_cast<uint64_t>(weights.Take(1))});
      time += span;
    }
  }

  RecentStacks& recent_;
  ChunkSeries& series_;
  OpenChunk& chunk_ = series_.chunk();
  std::map<const model::EventType*, model::Id> types_;
};

void WriteFault(const ObservedFault& fault, ChunkSeries& series) {
  const model::Id thread = AddThread(*fault.thread, series);
  const model::Id stack = AddStack(*fault.stack, series);
  WriteFatalSignal(fault.signal, thread, stack, series.chunk());
  for (const ObservedFault::Other& other : fault.other_threads) {
    WriteThreadAtCrash(fault.signal, AddThread(*other.thread, series),
                       AddStack(*other.stack, series), other.state, series.chunk());
  }
}

}  // namespace

bool ObservedStack::HasSameFrames(const ObservedStack& other) const {
  return native.frames == other.native.frames && java.frames == other.java.frames &&
         kernel == other.kernel && stand_in == other.stand_in;
}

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

void WriteObservations(Observations observations, const ThreadChoice& choice, RecentStacks& recent,
                       ChunkSeries& series) {
  OpenChunk& chunk = series.chunk();
  SampleWriter writer(recent, series);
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
    writer.Write(sample);
  }
  for (const auto& [sampler, tally] : observations.cpu) WriteCpuTally(sampler, tally, chunk);
  if (observations.fault) WriteFault(*observations.fault, series);
  const model::Nanos now = model::Now();
  for (const std::string& notice : observations.notices) chunk.AddNotice(notice);
  if (observations.lost != 0) {
    chunk.AddLoss({{now, now}, "sampling from outside fell behind", observations.lost});
  }
}

}  // namespace tailfin::daemon
