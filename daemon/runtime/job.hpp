// Work that recurs on a WorkerPool, in place of a thread of its own.
//
// Two runs of one job never overlap, and each sees all that the last one did. So the job's state
// needs no lock, though each run may be on another thread. A job that wants to run again at once
// goes to the back of the pool's queue, so a busy one cannot starve the others.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "daemon/runtime/worker_pool.hpp"

namespace tailfin::daemon {

class Job : public std::enable_shared_from_this<Job> {
 public:
  static constexpr model::Nanos kNever = INT64_MAX;
  // One run. It gives the time on the steady clock at which the next one is due, or kNever.
  using Work = std::function<model::Nanos()>;

  // It must be owned by a shared_ptr. It does not run before the first Wake.
  Job(WorkerPool& pool, Work work) : pool_(pool), work_(std::move(work)) {}

  // From any thread: a run will begin after this call, as soon as the pool has room.
  void Wake();
  // Sets the time of the first run, on the steady clock. Each run gives the time of the next.
  void WakeAt(model::Nanos time);
  // Waits for the present run, if any. No other run follows.
  void StopAndWait();

  // Throws unless a run of this job is the caller. `action` names what needs that.
  void RequireRunning(const char* action) const;

 private:
  enum class State { kIdle, kQueued, kRunning, kRunningAndWoken };

  void Enqueue();
  void ArmTimer();
  void OnTimer(model::Nanos time);
  void Run(std::unique_lock<std::mutex>& lock);

  WorkerPool& pool_;
  const Work work_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable run_ended_;
  State state_ = State::kIdle;
  std::thread::id runner_;
  bool is_stopped_ = false;
  model::Nanos due_at_ = kNever;
  model::Nanos timer_at_ = kNever;  // Of the earliest timer that is known to be armed.
};

}  // namespace tailfin::daemon
