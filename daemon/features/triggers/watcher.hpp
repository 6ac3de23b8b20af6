// Watches the conditions of one process's triggers. It sees what the process cannot say: that a
// call still hangs, that CPU or memory are high, or that threads are deadlocked. And it takes every
// action that the thread which met the condition has not taken itself.
#pragma once

#include <memory>
#include <vector>

#include "common/base/clock.hpp"
#include "common/settings/settings.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "daemon/ingest/tick_converter.hpp"

namespace tailfin::daemon {

class Watcher {
 public:
  class Actions {
   public:
    // For a condition that the daemon has seen. `thread` is 0 if it is the whole process's.
    virtual void NoteFiring(const std::string& condition, wire::TraceId thread) = 0;
    // An OS id and a trace id of 0 mean every thread.
    virtual void ListThreads(pid_t os_id, wire::TraceId thread) = 0;
    virtual void ListHeap() = 0;
    virtual void FindHolders() = 0;
    virtual bool HasNewDeadlock() = 0;
    virtual void TakeSnapshot(const std::string& condition, model::Nanos time,
                              model::TimeRange window) = 0;

   protected:
    ~Actions() = default;
  };

  // `memory` is null if the process has no agent.
  Watcher(pid_t pid, const SharedMemory* memory, Actions& actions,
          const Clock& clock = Clock::Real());

  // A trigger that was there before keeps its counts.
  void Configure(const std::vector<settings::Trigger>& triggers);
  bool has_triggers() const { return !watches_.empty(); }
  // Counts a firing that an earlier daemon saw, unless shared memory has the count already.
  void RecallFiring(const std::string& condition, model::Nanos time);
  void Poll();
  // For a process that has ended: acts on what it announced last, and drops all triggers.
  void PollForLastTime();

  struct Count {
    settings::Trigger trigger;
    uint64_t fired;
  };
  std::vector<Count> Counts() const;

 private:
  struct Watch {
    settings::Trigger trigger;
    uint64_t key;
    // For a trigger that has no place in shared memory.
    std::shared_ptr<wire::TriggerState> own_state = std::make_shared<wire::TriggerState>();
    int64_t next_reading = 0;  // Of a condition that is judged over a second.
    int64_t cpu_time = -1;
    int64_t cpu_time_at = 0;
  };

  // Its index in wire::Header::triggers; -1 if it has none.
  int PlaceOf(const Watch& watch) const;
  wire::TriggerState& StateOf(const Watch& watch) const;

  void FindHangingCalls(const Watch& watch, int place, const TickConverter& ticks);
  bool IsOverThreshold(Watch& watch, int64_t now) const;
  void OnConditionMet(const Watch& watch, wire::ThreadSlot* thread);
  void Act(const settings::Trigger& trigger, model::Nanos time);

  const pid_t pid_;
  const SharedMemory* const memory_;
  Actions& actions_;
  const Clock& clock_;
  std::vector<Watch> watches_;
  std::optional<TickConverter> ticks_;
};

}  // namespace tailfin::daemon
