// Decides when each process that waits for a stream gets it. On the control thread.
//
// Processes can begin faster than the daemon can record them. So they are admitted in short turns,
// between which the loop answers requests and ends streams, and only as fast as earlier streams
// reach the disk. In a backlog the living go first. Those that have ended lose nothing by waiting.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "common/base/clock.hpp"
#include "daemon/runtime/event_loop.hpp"

namespace tailfin::daemon {

class AdmissionQueue {
 public:
  static constexpr size_t kAdmissionsInTurn = 8;
  // Each holds up to three descriptors. Beyond this many, the oldest that have ended are refused.
  static constexpr size_t kMostWaiting = 4096;
  // In a backlog, a process that is still there after this long goes first.
  static constexpr model::Nanos kLongestWaitOfLiving = 50 * model::kMillisecond;

  // None of them throws.
  struct Handlers {
    std::function<void(pid_t)> admit;
    std::function<void(pid_t)> refuse;
    std::function<bool(pid_t)> is_alive;
    // False while many streams are on their way to the disk. TakeTurnSoon must follow a change.
    std::function<bool()> has_room;
  };
  enum class Scope { kLiving, kAll };

  AdmissionQueue(EventLoop& loop, Handlers handlers, const Clock& clock = Clock::Real())
      : loop_(loop), handlers_(std::move(handlers)), clock_(clock) {}

  // A process that waits already keeps its place.
  void Add(pid_t pid);
  // Out of its turn, if it waits.
  void AdmitNow(pid_t pid);
  void AdmitAllNow();
  // Calls `task`, now or later, when those that wait at present have had their turn.
  void WhenAdmitted(Scope scope, EventLoop::Task task);
  void TakeTurnSoon();

  bool empty() const { return waiting_.empty(); }

 private:
  using Place = uint64_t;  // They count up in the order of arrival.
  struct Waiting {
    pid_t pid;
    model::Nanos since;
  };
  struct Follower {
    Place place;  // It waits for those before this place.
    EventLoop::Task task;
  };

  void TakeTurn();
  // False if nothing can be done now.
  bool TakeStep();
  bool LetLivingOvertake();
  pid_t Remove(std::map<Place, Waiting>::iterator entry);
  bool HasPassed(Scope scope, Place place) const;
  void LookAgainLater();

  EventLoop& loop_;
  const Handlers handlers_;
  const Clock& clock_;
  std::map<Place, Waiting> waiting_;
  std::unordered_map<pid_t, Place> places_;
  Place next_place_ = 0;
  Place first_unexamined_ = 0;  // Those that wait before it are known to have ended.
  std::map<Scope, std::deque<Follower>> followers_;
  bool will_take_turn_ = false;
  bool will_look_again_ = false;
};

}  // namespace tailfin::daemon
