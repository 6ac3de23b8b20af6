#include "daemon/control/admission_queue.hpp"

namespace tailfin::daemon {

void AdmissionQueue::Add(pid_t pid) {
  if (!places_.try_emplace(pid, next_place_).second) return;
  waiting_.emplace(next_place_++, Waiting{pid, clock_.SteadyNow()});
  TakeTurnSoon();
}

void AdmissionQueue::AdmitNow(pid_t pid) {
  const auto known = places_.find(pid);
  if (known == places_.end()) return;
  handlers_.admit(Remove(waiting_.find(known->second)));
  TakeTurnSoon();  // Somebody may have been waiting for just this one.
}

void AdmissionQueue::AdmitAllNow() {
  while (!waiting_.empty()) AdmitNow(waiting_.begin()->second.pid);
}

void AdmissionQueue::WhenAdmitted(Scope scope, EventLoop::Task task) {
  if (HasPassed(scope, next_place_)) return task();
  followers_[scope].push_back({next_place_, std::move(task)});
  TakeTurnSoon();
}

void AdmissionQueue::TakeTurnSoon() {
  if (!std::exchange(will_take_turn_, true)) loop_.Post([this] { TakeTurn(); });
}

void AdmissionQueue::TakeTurn() {
  will_take_turn_ = false;
  size_t steps = 0;
  while (steps < kAdmissionsInTurn && TakeStep()) ++steps;
  steps == kAdmissionsInTurn ? TakeTurnSoon() : LookAgainLater();
  for (auto& [scope, followers] : followers_) {
    for (; !followers.empty() && HasPassed(scope, followers.front().place); followers.pop_front()) {
      loop_.Post(std::move(followers.front().task));
    }
  }
}

bool AdmissionQueue::TakeStep() {
  if (waiting_.empty()) return false;
  const bool has_room = handlers_.has_room();
  const bool is_backlog = !has_room || waiting_.size() > kAdmissionsInTurn;
  if (is_backlog && LetLivingOvertake()) return true;
  if (waiting_.size() > kMostWaiting) {
    const pid_t oldest = Remove(waiting_.begin());
    handlers_.is_alive(oldest) ? handlers_.admit(oldest) : handlers_.refuse(oldest);
    return true;
  }
  if (has_room) handlers_.admit(Remove(waiting_.begin()));
  return has_room;
}

// Each process is examined once. True if that was a step's worth of work.
bool AdmissionQueue::LetLivingOvertake() {
  constexpr size_t kLooksInStep = 64;
  const std::deque<Follower>& requests = followers_[Scope::kLiving];
  const Place wanted_before = requests.empty() ? 0 : requests.back().place;
  const model::Nanos due_since = clock_.SteadyNow() - kLongestWaitOfLiving;
  for (size_t looks = 0; looks < kLooksInStep; ++looks) {
    const auto next = waiting_.lower_bound(first_unexamined_);
    if (next == waiting_.end()) return false;
    if (next->first >= wanted_before && next->second.since > due_since) return false;
    first_unexamined_ = next->first + 1;
    if (!handlers_.is_alive(next->second.pid)) continue;
    handlers_.admit(Remove(next));
    break;
  }
  return true;
}

pid_t AdmissionQueue::Remove(std::map<Place, Waiting>::iterator entry) {
  const pid_t pid = entry->second.pid;
  places_.erase(pid);
  waiting_.erase(entry);
  return pid;
}

bool AdmissionQueue::HasPassed(Scope scope, Place place) const {
  const auto first = waiting_.lower_bound(scope == Scope::kAll ? 0 : first_unexamined_);
  return first == waiting_.end() || first->first >= place;
}

void AdmissionQueue::LookAgainLater() {
  const auto next = waiting_.lower_bound(first_unexamined_);
  if (next == waiting_.end() || std::exchange(will_look_again_, true)) return;
  loop_.After(next->second.since + kLongestWaitOfLiving - clock_.SteadyNow(), [this] {
    will_look_again_ = false;
    TakeTurnSoon();
  });
}

}  // namespace tailfin::daemon
