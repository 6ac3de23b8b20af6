// Divides one thread's life into running, runnable and blocked time. The kernel counts the first
// two exactly, so the third is exact too, however short and many the waits are. Looks at the thread
// only decide which stacks that time goes to.
#pragma once

#include <algorithm>
#include <utility>

#include "common/process/process_threads.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class ThreadLedger {
 public:
  ThreadLedger() = default;
  ThreadLedger(model::Nanos since, RunCount count) : time_(since), count_(count) {}

  model::Nanos time() const { return time_; }
  const RunCount& count() const { return count_; }

  // Books the time up to a reading of the kernel's counts.
  void Advance(model::Nanos now, const RunCount& count) {
    const model::Nanos delay = count.run_delay - count_.run_delay;
    const model::Nanos booked = std::min(delay, queued_);
    queued_ = count.times_run != count_.times_run ? 0 : queued_ - booked;
    runnable_ += delay - booked;
    blocked_ += now - time_ - (count.cpu_time - count_.cpu_time) - (delay - booked);
    time_ = now;
    count_ = count;
  }

  // The blocked time that no stack has yet. It is negative if a thread that seemed blocked has
  // turned out to have been in the run queue.
  model::Nanos blocked() const { return blocked_; }
  model::Nanos TakeBlocked() {
    const model::Nanos taken = std::max<model::Nanos>(blocked_, 0);
    blocked_ -= taken;
    return taken;
  }
  // Gives how much of a weight that was taken must be given up again.
  model::Nanos TakeBack(model::Nanos weight) {
    const model::Nanos returned = std::clamp<model::Nanos>(-blocked_, 0, weight);
    blocked_ += returned;
    return returned;
  }

  // For a thread that has not blocked at all. It is still in the run queue, which the kernel counts
  // only as it leaves, or a hypervisor has taken its processor away.
  void CountBlockedAsRunnable() {
    const model::Nanos taken = TakeBlocked();
    runnable_ += taken;
    queued_ += taken;
  }
  model::Nanos runnable() const { return runnable_; }
  model::Nanos TakeRunnable() { return std::exchange(runnable_, 0); }

 private:
  model::Nanos time_ = 0;
  RunCount count_;
  model::Nanos blocked_ = 0;
  model::Nanos runnable_ = 0;
  model::Nanos queued_ = 0;  // Booked as runnable before the kernel has counted it.
};

}  // namespace tailfin::daemon
