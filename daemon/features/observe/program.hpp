// One program of one process, from a fork or an exec to the next exec or the exit. The hub's thread
// fills its queue, and its stream's ObserverJob empties it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>

#include "common/process/process_clock.hpp"
#include "common/process/symbols/code_map.hpp"
#include "common/settings/settings.hpp"
#include "daemon/features/observe/fault_memory.hpp"
#include "daemon/features/observe/perf_records.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

// Which later programs are recorded because one is.
enum class Reach : uint8_t {
  kProcess,  // Those that the process itself runs.
  kForks,    // Forked children, until they exec.
  kTree,     // All that descend from it.
};

// What a process passes on to the programs within its reach.
struct FollowRule {
  uid_t owner = 0;
  Reach reach = Reach::kProcess;
  std::shared_ptr<const settings::Settings> settings = {};  // For a program that an exec begins.
  pid_t launched = 0;        // The command of the `tailfin run` that it descends from.
  bool is_standing = false;  // The daemon's rules choose each program, and its settings.
};

// What the programs of one process have in common.
struct ProcessHandle {
  pid_t pid;
  Descriptor pidfd;  // Closed if it had been reaped before it was seen.
};

struct QueuedSample {
  model::Nanos time;  // On the steady clock.
  pid_t thread;
  std::string thread_name;  // Empty if only /proc knows it.
  int64_t period;
  const settings::Counter* counter;              // Null for a clock.
  std::shared_ptr<const symbols::CodeMap> code;  // Null if only /proc knows it.
  perf::Sample state;
};

// The kernel's count for the process, as of the samples before it in the queue.
struct CpuReading {
  model::Nanos cpu_time;
};

// How CPU time is sampled from here on.
struct ClockChange {
  enum class Kind : uint8_t {
    kOff,
    kAbsent,  // The daemon was not there to sample it, so it is only counted.
    kProcessors,
    kThreads,
    kThreadsInUserMode,
    kDenied,  // It is only counted.
  };
  Kind kind = Kind::kOff;
  model::Nanos interval = 0;

  // The time between the samples is then looked for in /proc, at regular times.
  bool NeedsPolling() const { return kind > Kind::kProcessors; }
  bool operator==(const ClockChange&) const = default;
};

class Program {
 public:
  enum class State : uint8_t {
    kRunning,
    kReplaced,  // By an exec.
    kLeft,      // It has exited, or the kernel has taken our events away for a set-id program.
  };
  using Arrival = std::variant<QueuedSample, CpuReading, ClockChange>;

  struct Birth {
    std::shared_ptr<ProcessHandle> process;
    std::string name;
    model::Nanos time = 0;  // On the steady clock.
    FollowRule rule = {};
    std::shared_ptr<const settings::Settings> settings = {};  // Null if it is not to be recorded.
    bool is_fork = false;
    bool is_skipped = false;
    pid_t parent = 0;  // 0 unless the hub has seen the fork.
  };

  // A forked child begins with the code and the FaultArea of `parent`.
  explicit Program(Birth birth, Program* parent = nullptr);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  const Birth& birth() const { return birth_; }
  pid_t pid() const { return birth_.process->pid; }

  // Null while the kernel does not report every change.
  std::shared_ptr<const symbols::CodeMap> code();
  bool is_followed();
  void SetCode(std::optional<symbols::CodeMap> code);
  void AddCode(symbols::CodeMap::Entry entry);

  // Null unless it has a passive agent.
  std::shared_ptr<FaultMemory> faults();
  // An area from before the program's first fork is that of its children too.
  void SetFaults(std::shared_ptr<FaultMemory> faults, bool is_inherited);

  // A sample that does not fit is counted.
  void Push(QueuedSample sample);
  void Push(CpuReading reading);
  // The last clock counts up to `cpu_time`, and this one from there.
  void ChangeClock(ClockChange clock, std::optional<model::Nanos> cpu_time);
  // Pushes no more readings, since the process's clock now counts for another program or stream.
  // Gives the last, unless CPU time is not being counted.
  std::optional<model::Nanos> CloseCount();
  struct Count {
    bool has_clock = false;
    std::optional<model::Nanos> start = {};  // The reading as the clock began.
    std::optional<model::Nanos> last = {};
  };
  Count count();
  // For a program that takes the place of one whose queue nobody will read.
  void SetStartOfCount(std::optional<model::Nanos> cpu_time);
  void AddLost(uint64_t samples);
  // Calls the listener if the queue needs a reader.
  void Announce();
  void Listen(std::function<void()> listener);
  bool HasSamples();
  struct Taken {
    std::vector<Arrival> arrivals;
    uint64_t lost = 0;
  };
  Taken Take();
  // Nothing if the queue needs a reader; otherwise it holds only readings and changes of clock.
  std::optional<Taken> TakeIfSimple();

  // The hub stores it, after the last Push; the event loop loads it.
  std::atomic<State> state{State::kRunning};
  // When a stack last went beyond its copy. The reader stores it; the hub loads it, as a hint.
  std::atomic<model::Nanos> last_deep_stack{0};

  // Its samples are of use only if they are read at once. The observer and the reader store it; the
  // hub loads it, as a hint.
  std::atomic<bool> needs_prompt_reading{false};

  // The control thread's own.
  uint64_t stream = 0;
  bool is_known = false;  // The news of its beginning has been taken.
  bool is_taken = false;  // It has a stream, or is to have none.

 private:
  struct SharedFaults {
    std::mutex mutex;
    std::shared_ptr<FaultMemory> memory;
  };

  void PushLocked(CpuReading reading);
  void Append(Arrival arrival, size_t bytes);
  Taken TakeLocked();

  const Birth birth_;
  std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<symbols::CodeMap> code_;
  bool is_code_shared_ = false;  // It must then be copied before a change.
  std::shared_ptr<SharedFaults> faults_;
  Taken queue_;
  size_t queued_bytes_ = 0;
  bool needs_reader_ = false;
  Count count_;
  bool is_count_closed_ = false;
  std::function<void()> listener_;
};

}  // namespace tailfin::daemon
