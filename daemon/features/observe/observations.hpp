// Samples taken from outside, on their way from the observer's job into a chunk.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/process/hotspot/java_stack.hpp"
#include "common/process/process_threads.hpp"
#include "common/process/symbols/process_unwinder.hpp"
#include "daemon/features/observe/fault_memory.hpp"
#include "daemon/features/observe/recent_stacks.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "format/model/cpu_count.hpp"
#include "format/model/thread_time.hpp"

namespace tailfin::daemon {

// The samplers make these two, and then only the stream's job touches them.
struct ObservedThread {
  model::Thread entry;
  uint64_t generation = UINT64_MAX;  // Of the chunk in which it has `id`.
  model::Id id = model::kNone;
};
struct ObservedStack {
  symbols::NativeStack native;
  hotspot::JavaStack java = {};          // The callers of the native frames.
  std::string stand_in = {};             // The one frame for time that has no stack.
  std::vector<std::string> kernel = {};  // The functions that the native frames have called.
  uint64_t generation = UINT64_MAX;
  model::Id id = model::kNone;

  bool HasSameFrames(const ObservedStack& other) const;
};

// What a blocked thread waits for.
struct WaitCause {
  std::string_view state = {};  // Static.
  model::WaitReason reason = model::WaitReason::kUnknown;
  std::string lock = {};
  std::string owner = {};
  std::string pinned = {};  // The virtual thread that it carries.
  bool operator==(const WaitCause&) const = default;
};

struct Observation {
  enum class Kind : uint8_t { kCpu, kCounter, kWall, kRunnable };
  Kind kind;
  model::Nanos time;
  std::shared_ptr<ObservedThread> thread;  // Either may be null.
  std::shared_ptr<ObservedStack> stack;
  int64_t weight;
  std::string_view text;  // Static: the mode or the counter.
  // These are for the time in which a thread did not run. It lies between `time` and `end`.
  model::Nanos end = 0;
  std::shared_ptr<const WaitCause> cause = {};
  wire::RequestContext context = {};
};

struct ObservedFault {
  NotedSignal signal;
  std::shared_ptr<ObservedThread> thread;
  std::shared_ptr<ObservedStack> stack;
  struct Other {
    std::shared_ptr<ObservedThread> thread;
    std::shared_ptr<ObservedStack> stack;
    char state;
  };
  std::vector<Other> other_threads = {};
};

// A part of the kernel's count, and what has become of it besides the samples.
struct CpuTally {
  model::Nanos counted = 0;
  model::Nanos unsampled = 0;  // It is written as one sample of `[not sampled]`.
  model::Nanos stackless = 0;  // The agent's samples that have that frame already.
  model::Nanos excluded = 0;
};

struct Observations {
  std::vector<Observation> samples;
  std::vector<std::string> notices;
  std::optional<ObservedFault> fault;
  std::map<model::CpuSampler, CpuTally> cpu;
  // The reading of the process's clock that samples from outside have reached with these.
  std::optional<model::Nanos> cpu_position;
  uint64_t lost = 0;
  size_t frames = 0;

  // Past a limit, samples are only counted.
  void Add(Observation sample);
  void TakeFrom(Observations& other);
  bool empty() const {
    return samples.empty() && notices.empty() && cpu.empty() && !fault && lost == 0;
  }
};

model::Thread DescribeThread(const ProcessThreads& process, pid_t thread);

// Divides a total among weights in proportion, and loses nothing to rounding.
class Apportioner {
 public:
  Apportioner(model::Nanos total, model::Nanos sum_of_weights)
      : total_(total), weights_(sum_of_weights) {}

  model::Nanos Take(model::Nanos weight) {
    const model::Nanos share =
        weight >= weights_ ? total_ : static_cast<model::Nanos>(Wide{total_} * weight / weights_);
    total_ -= share;
    weights_ = std::max<model::Nanos>(weights_ - weight, 0);
    return share;
  }

 private:
  __extension__ using Wide = __int128;

  model::Nanos total_;  // Both are what is left.
  model::Nanos weights_;
};

// A stack whose only frame has this name.
model::Id AddStandInStack(std::string_view name, OpenChunk& chunk);

// Which threads' samples are written.
struct ThreadChoice {
  std::string pattern;         // Of --threads.
  pid_t process_of_agent = 0;  // Unless it is 0, the threads of its agent are left out.
};

void WriteObservations(Observations observations, const ThreadChoice& choice, RecentStacks& recent,
                       ChunkSeries& series);

}  // namespace tailfin::daemon
