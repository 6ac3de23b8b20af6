#include "daemon/features/observe/observations.hpp"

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
      {"jdk.ExecutionSample",
       "Method Profiling Sample",
       false,
       true,
       "sampledThread",
       {{"state", FieldKind::kString},
        {"cpuTime", FieldKind::kLong, Unit::kNanoseconds},
        {"mode", FieldKind::kString}}},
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
  model::Stack added{{}, stack.native.truncated};
  if (!stack.stand_in.empty()) {
    const model::Id method = chunk.constants().methods.Add({.name = stack.stand_in});
    added.frames.push_back(chunk.AddFrame({.method = method, .kind = model::FrameKind::kNative}));
  }
  AppendNativeFrames(stack.native, chunk, added);
  return stack.id = chunk.AddStack(std::move(added));
}

}  // namespace

model::Thread DescribeThread(const ProcessThreads& process, pid_t thread) {
  return {kObservedThread | thread, static_cast<uint64_t>(process.InnerId(thread)),
          process.Name(thread)};
}

void Observations::Add(Observation sample) {
  if (samples.size() >= kMaxSamples || frames >= kMaxNewFrames) {
    ++lost;
    return;
  }
  if (sample.stack.use_count() == 1) frames += sample.stack->native.frames.size();
  samples.push_back(std::move(sample));
}

void Observations::AddUnsampled(model::Nanos cpu_time) {
  if (cpu_time <= 0) return;
  auto stack = std::make_shared<ObservedStack>(ObservedStack{{}, "[not sampled]"});
  Add({Observation::Kind::kCpu, model::Now(), nullptr, std::move(stack), cpu_time, "native"});
}

void Observations::TakeFrom(Observations& other) {
  for (Observation& sample : other.samples) Add(std::move(sample));
  notices.insert(notices.end(), other.notices.begin(), other.notices.end());
  if (other.fault) fault = other.fault;
  lost += other.lost;
  other = {};
}

void WriteObservations(const Observations& observations, std::string_view threads,
                       ChunkSeries& series) {
  OpenChunk& chunk = series.chunk();
  for (const Observation& sample : observations.samples) {
    if (sample.thread && !IsSelected(threads, sample.thread->entry, series.definitions())) continue;
    const auto time = static_cast<uint64_t>(sample.time);
    const auto weight = static_cast<uint64_t>(sample.weight);
    const model::Id thread = sample.thread ? AddThread(*sample.thread, series) : model::kNone;
    const model::Id stack = sample.stack ? AddStack(*sample.stack, series) : model::kNone;
    const uint32_t text = chunk.AddString(sample.text);
    const bool has_context = !sample.context.empty();
    model::EventTable& table =
        chunk.Table(chunk.AddType(has_context ? WallTypeWithContext() : TypeOf(sample.kind)));
    if (sample.kind == Observation::Kind::kCpu) {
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
