// Follows the time for which a process's threads do not run. It reads /proc, which neither wakes
// nor signals them.
//
// A thread that has not run is still where it was. So a round reads only the threads that have run
// lately, and compares their CPU time with the process's. Only if some is unexplained does it go on
// to the others, those that ran last first. A thousand parked threads then cost next to nothing.
#pragma once

#include <list>
#include <unordered_map>

#include "daemon/features/observe/thread_account.hpp"
#include "daemon/features/observe/wall_pacer.hpp"
#include "daemon/ingest/thread_slots.hpp"

namespace tailfin::daemon {

class WallSampler {
 public:
  struct Subject {
    symbols::TargetFiles files;
    const ProcessThreads& process;
    Runtimes& runtimes;
    std::shared_ptr<const SharedMemory> memory;  // These two are null without such an agent.
    std::shared_ptr<AgentWalks> agent;
    bool is_young;  // It has only just begun, so all its threads' counts belong to the recording.
  };

  WallSampler(const Subject& subject, model::Nanos interval, bool is_asked_for, bool has_within);
  WallSampler(const WallSampler&) = delete;
  WallSampler& operator=(const WallSampler&) = delete;
  ~WallSampler();

  // On the steady clock.
  model::Nanos next_round() const { return next_round_; }
  // Whether it needs no round until the process runs again.
  bool is_dormant() const { return is_dormant_; }
  // When a round last walked a stack.
  model::Nanos last_walk() const { return last_walk_; }

  enum class Reporting : uint8_t {
    kAsDue,
    kAll,    // Leaves no time unreported.
    kFinal,  // The same for a program that has ended, whose threads are not read.
  };
  // `unwinder` is called only if there is a stack to walk.
  void Round(const std::function<symbols::ProcessUnwinder&()>& unwinder, Reporting reporting,
             Observations& out);

 private:
  using Accounts = std::list<ThreadAccount>;

  void ListThreads();
  void LookAtThoseThatRan(model::Nanos cpu_time, Observations& out);
  // It may move the account to the front, or remove it.
  void Look(Accounts::iterator account, model::Nanos still_until, Observations& out);
  bool TryToCatch(ThreadAccount& account, const std::optional<RunCount>& count, char state,
                  Observations& out);
  void DescribeCaught(Observations& out);
  void NoteRunning(ThreadAccount& account, Observations& out);
  void ReadSlot(ThreadAccount& account, Observations& out);
  void Remove(Accounts::iterator account, model::Nanos end, Observations& out);
  void ReportStillThreads(Observations& out);
  void Pace(model::Nanos passed, model::Nanos cost, model::Nanos used);

  const Subject subject_;
  const ProcessThreads& process_;
  const bool has_within_;
  const model::Nanos began_;
  WaitReader reader_;
  WallPacer pacer_;

  Accounts accounts_;  // Those that have run last come first.
  std::unordered_map<pid_t, Accounts::iterator> by_id_;
  model::Nanos cpu_time_ = -1;   // Of the process, as the last round began.
  model::Nanos known_cpu_ = 0;   // The sum of the last readings of every thread, living or not.
  model::Nanos ended_cpu_ = -1;  // The process has at most this much more, unless a thread has run.
  bool are_all_waiting_ = false;

  // Of the round at hand.
  model::Nanos now_;
  model::Nanos still_until_ = 0;  // Up to this time, no thread is taken to have run unseen.
  bool settles_ = false;
  const std::function<symbols::ProcessUnwinder&()>* unwinder_ = nullptr;  // Null once it is in use.
  std::vector<CaughtWait> caught_;
  size_t changed_waits_ = 0;  // In this round.
  std::optional<SlotsByOsId> marked_slots_;

  model::Nanos next_round_;
  model::Nanos gap_for_quiet_ = 0;
  bool is_dormant_ = false;
  model::Nanos last_news_;
  model::Nanos last_walk_ = 0;
  model::Nanos last_full_report_;
  model::Nanos cpu_at_full_report_ = 0;
};

}  // namespace tailfin::daemon
