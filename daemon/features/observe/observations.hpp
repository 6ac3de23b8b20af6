// Samples taken from outside, on their way from the observer's job into a chunk.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/process/process_threads.hpp"
#include "common/process/symbols/process_unwinder.hpp"
#include "daemon/features/observe/fault_memory.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

// The samplers make these two, and then only the stream's job touches them.
struct ObservedThread {
  model::Thread entry;
  uint64_t generation = UINT64_MAX;  // Of the chunk in which it has `id`.
  model::Id id = model::kNone;
};
struct ObservedStack {
  symbols::NativeStack native;
  std::string stand_in = {};  // The one frame for time that has no stack.
  uint64_t generation = UINT64_MAX;
  model::Id id = model::kNone;
};

struct Observation {
  enum class Kind : uint8_t { kCpu, kCounter, kWall };
  Kind kind;
  model::Nanos time;
  std::shared_ptr<ObservedThread> thread;  // Either may be null.
  std::shared_ptr<ObservedStack> stack;
  int64_t weight;
  std::string_view text;  // Static: the mode, the counter or the state.
  wire::RequestContext context = {};
};

struct ObservedFault {
  NotedSignal signal;
  std::shared_ptr<ObservedThread> thread;
  std::shared_ptr<ObservedStack> stack;
};

struct Observations {
  std::vector<Observation> samples;
  std::vector<std::string> notices;
  std::optional<ObservedFault> fault;
  uint64_t lost = 0;
  size_t frames = 0;

  // Past a limit, samples are only counted.
  void Add(Observation sample);
  // CPU time that has no stack.
  void AddUnsampled(model::Nanos cpu_time);
  void TakeFrom(Observations& other);
  bool empty() const { return samples.empty() && notices.empty() && !fault && lost == 0; }
};

model::Thread DescribeThread(const ProcessThreads& process, pid_t thread);

// `threads` is the pattern of --threads.
void WriteObservations(const Observations& observations, std::string_view threads,
                       ChunkSeries& series);

}  // namespace tailfin::daemon
