#include "daemon/runtime/job.hpp"

#include <stdexcept>

#include "common/base/clock.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {

void Job::Wake() {
  const std::lock_guard lock(mutex_);
  if (state_ == State::kIdle) Enqueue();
  if (state_ == State::kRunning) state_ = State::kRunningAndWoken;
}

void Job::WakeAt(model::Nanos time) {
  const std::lock_guard lock(mutex_);
  due_at_ = std::min(due_at_, time);
  ArmTimer();
}

void Job::StopAndWait() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  run_ended_.wait(lock, [&] { return state_ == State::kIdle || state_ == State::kQueued; });
}

void Job::RequireRunning(const char* action) const {
  const std::lock_guard lock(mutex_);
  if (runner_ != std::this_thread::get_id()) {
    throw std::logic_error(std::string(action) + " outside the job that owns its state");
  }
}

void Job::Enqueue() {
  pool_.Post([self = shared_from_this()] {
    std::unique_lock lock(self->mutex_);
    self->Run(lock);
  });
  state_ = State::kQueued;
}

// A timer is never cancelled. One that fires too early arms the next.
void Job::ArmTimer() {
  if (due_at_ >= timer_at_) return;
  pool_.PostAt(due_at_, [weak = weak_from_this(), time = due_at_] {
    if (const std::shared_ptr<Job> self = weak.lock()) self->OnTimer(time);
  });
  timer_at_ = due_at_;
}

void Job::OnTimer(model::Nanos time) {
  std::unique_lock lock(mutex_);
  if (time == timer_at_) timer_at_ = kNever;
  if (state_ != State::kIdle) return;  // The end of that run arms the next timer.
  due_at_ <= time ? Run(lock) : ArmTimer();
}

void Job::Run(std::unique_lock<std::mutex>& lock) {
  state_ = is_stopped_ ? State::kIdle : State::kRunning;
  if (is_stopped_) return;
  runner_ = std::this_thread::get_id();
  lock.unlock();
  model::Nanos due_at = 0;
  try {
    due_at = work_();
  } catch (const std::exception& error) {
    LogWarning("a task failed", {{"cause", error.what()}});
    due_at = Clock::Real().SteadyNow() + model::kSecond;
  }
  lock.lock();
  runner_ = {};
  due_at_ = due_at;
  const bool was_woken = std::exchange(state_, State::kIdle) == State::kRunningAndWoken;
  if (is_stopped_) return run_ended_.notify_all();
  was_woken || due_at <= Clock::Real().SteadyNow() ? Enqueue() : ArmTimer();
}

}  // namespace tailfin::daemon
