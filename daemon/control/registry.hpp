// Admits agents, gives streams to the programs that are sampled from outside, and knows every
// stream that is live. On the control thread.
#pragma once

#include <map>
#include <memory>
#include <unordered_set>

#include "daemon/control/admission_queue.hpp"
#include "daemon/control/agent_listener.hpp"
#include "daemon/control/keeper.hpp"
#include "daemon/control/live_stream.hpp"
#include "daemon/control/recent_processes.hpp"
#include "daemon/control/rule_book.hpp"
#include "daemon/control/systemd.hpp"
#include "daemon/control/user_quotas.hpp"

namespace tailfin::daemon {

inline constexpr std::string_view kDaemonWasBusy = "the daemon was too busy";

class Registry {
 public:
  struct Options {
    bool is_private = false;
    std::string home = {};  // The folder of the listener.
    Systemd systemd = {};
    model::Nanos last_daemon_ended = 0;  // To within a second; 0 if it is not known.
  };

  // Resumes the streams that an earlier daemon left open.
  Registry(EventLoop& loop, Repository& repository, UserQuotas& quotas, RuleBook& rules,
           Descriptor listener, Options options);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry();

  // Calls `task`, now or later, once the agents that have said hello by now, and the programs that
  // have begun in a followed tree, have their streams. The process `pid` gets its own whatever the
  // scope, so a request sees it however short its life was.
  void WhenAdmitted(AdmissionQueue::Scope scope, pid_t pid, EventLoop::Task task);
  // As the daemon stops.
  void AdmitAllNow();
  // Begins a stream for a process that has no agent. The stream refuses settings under which it
  // could only count the process's CPU time.
  std::shared_ptr<LiveStream> Observe(pid_t pid, uid_t caller);
  // For a process that should have been recorded from its start, and is as far as it can be.
  void Adopt(pid_t pid, uid_t caller, const std::string& options);
  // Records it from outside. With `is_new`, its CPU time so far counts too.
  std::shared_ptr<LiveStream> RecordForRule(pid_t pid, const RuleBook::Choice& choice, bool is_new);
  // `task` is called as a stream of the process begins or ends.
  void OnChangeOfStream(std::function<void(pid_t)> task) { on_change_ = std::move(task); }
  void CatchUpWithHub();
  // Whether the hub has seen a program of the process begin, which is about to get a stream.
  bool IsAwaited(pid_t pid) const { return awaited_.contains(pid); }
  // Records every program that the process and its descendants run from now on. Where agents are
  // expected, it does so only if the daemon samples the kernel, and gives false otherwise.
  bool Follow(pid_t pid, uid_t caller, const std::string& options, bool is_outside);
  // A line for each cause that has kept programs of a followed tree from being recorded.
  std::vector<std::string> ReportMissed(pid_t launched, uid_t caller);

  AgentListener& listener() { return listener_; }
  WorkerPool& ingest_pool() { return threads_.pool; }
  std::shared_ptr<LiveStream> FindByStream(uint64_t id) const;
  // The one that is not ending, if any.
  std::shared_ptr<LiveStream> FindByPid(pid_t pid) const;
  // Whether the process of a stream that has ended is still there, and has no other.
  bool LivesUnrecorded(const control::Stream& stream) const;
  const std::map<uint64_t, std::shared_ptr<LiveStream>>& streams() const { return streams_; }

 private:
  // The last stream of a process, until a second after its end.
  struct RecentStream {
    uint64_t id;
    uid_t owner;
    uint64_t process_start;
    std::shared_ptr<std::optional<model::Nanos>> counted_until;  // See Observer::Subject.
    model::Nanos ended = 0;                                      // On the steady clock.
  };
  struct Report {
    uid_t owner;
    // For each cause, how often each program was missed.
    std::map<std::string, std::map<std::string, size_t>> missed = {};
  };

  // What has been heard of a process that is in the admission queue.
  struct Arrivals {
    std::vector<AgentListener::Greeting> greetings;
    std::vector<std::shared_ptr<Program>> programs;  // They have ended, or had their time to speak.
  };

  // In registry_admission.cpp: the way of a process through the admission queue.
  AdmissionQueue::Handlers MakeAdmissionHandlers();
  void QueueGreeting(AgentListener::Greeting greeting);
  void QueueProgram(const std::shared_ptr<Program>& program);
  void AdmitProcess(pid_t pid);
  void RefuseProcess(pid_t pid);

  // In registry.cpp: what agents say, and the streams.
  void TakeGreeting(AgentListener::Greeting greeting);
  void Admit(AgentListener::Greeting& greeting, Descriptor pidfd, std::string_view status);
  void AdmitOutdated(const AgentListener::Greeting& greeting, Descriptor pidfd,
                     std::string_view status);
  void InheritSettings(LiveStream& child);
  bool Continues(const StoredStream& stream, const Peer& peer) const;
  void CheckRoom(uid_t owner, size_t buffer_size) const;
  static uid_t OwnerFor(pid_t pid, uid_t caller);
  std::shared_ptr<Program> TakeRunningProgram(pid_t pid, const FollowRule& rule);
  std::optional<RecentStream> FindRecentStream(pid_t pid) const;
  void PollStreams();
  void ReturnMemoryAfterBurst();
  void Forget(uint64_t id);
  void EndEarlierStream(pid_t pid);
  void EndStreamBefore(const Program& program);
  StoredStream AddStream(const Program& program, uid_t owner, const std::string& name,
                         bool is_outside, const settings::Settings* expected);
  std::shared_ptr<LiveStream> Open(const StoredStream& stream, Observer::Subject subject);
  std::shared_ptr<LiveStream> OpenOutside(const std::string& name, Observer::Subject subject);

  // In registry_programs.cpp: the programs that the hub follows.
  static std::shared_ptr<const settings::Settings> ParseSettings(std::string_view options);
  static std::shared_ptr<Program> MakeProgram(pid_t pid, Descriptor pidfd, const std::string& name,
                                              const FollowRule& rule);
  void TakeNews();
  std::shared_ptr<Program> FindProgram(pid_t pid, model::Nanos began = INT64_MAX);
  std::shared_ptr<Program> FindProgramOfAgent(pid_t pid, model::Nanos began, uint64_t inode);
  std::shared_ptr<Program> TakeOver(std::shared_ptr<Program> program);
  void ReviewProgramsSoon();
  void ReviewPrograms(model::Nanos begun_by);
  // Marks it as taken. True if it was not, and is worth a stream.
  static bool Claim(Program& program);
  void StopAwaiting(const std::shared_ptr<Program>& program);
  void Record(const std::shared_ptr<Program>& program);
  // Nothing if no rule wants the program.
  std::optional<FollowRule> ConsultRules(const Program& program);
  void NoteMissed(const Program& program, const std::string& name, const std::string& cause);
  void LookForSetId(Program& program);
  void Discover(pid_t pid, const FollowRule& rule, const std::shared_ptr<FaultMemory>& faults);
  void AdmitPassive(const Peer& peer, Descriptor pidfd, const Descriptor& area,
                    const wire::from_agent::PassiveHello& hello);

  // In registry_restart.cpp: the processes of an earlier daemon.
  void ResumeAll();
  void Resume(const StoredStream& stream, std::multimap<pid_t, Descriptor>& kept,
              const Descriptor& stored_buffer);
  // For a stream whose program has gone. False if the buffer is not that stream's.
  bool DrainLeftBuffer(const StoredStream& stream, const Descriptor& file, Phase phase);
  void ResumeOutside(const StoredStream& stream, Descriptor pidfd, const std::string& name);
  // Gives a stream to each process that began after `since` with a passive agent, and has none.
  // `cause` says why the recording lacks its time so far.
  void FindUnheardAgents(model::Nanos since, std::string_view cause);
  void FindUnheardAgentsSoon(model::Nanos since);
  void AdmitUnheard(pid_t pid, const symbols::Mapping& area, std::string_view cause);
  // The gap lasts until now if the process is still there.
  void MarkGap(const StoredStream& stream, const char* cause, bool lasts_until_now);
  void KeepWhenThreadless(LiveStream& stream, const Descriptor& memory_file);
  void LeaveKeeperSoon();

  EventLoop& loop_;
  Repository& repository_;
  UserQuotas& quotas_;
  RuleBook& rules_;
  std::function<void(pid_t)> on_change_ = [](pid_t) {};
  const bool is_private_;
  Systemd systemd_;
  const model::Nanos last_daemon_ended_;
  const std::string boot_;
  const std::string home_;

  std::shared_ptr<SavedCounts> saved_counts_;  // Null for a private daemon.
  const std::shared_ptr<Hub> hub_;
  // By pid, oldest first. Their agents, if they have any, may yet speak.
  std::multimap<pid_t, std::shared_ptr<Program>> awaited_;
  // These two have yet to join the admission queue.
  std::vector<std::shared_ptr<Program>> young_;
  std::vector<std::shared_ptr<Program>> ended_;
  bool will_review_programs_ = false;
  std::map<pid_t, Report> reports_;  // By the command of each `tailfin run`.

  std::optional<Keeper> keeper_;  // Only if the next daemon could not find memories without it.
  bool will_leave_keeper_ = false;

  IngestThreads threads_;
  std::map<uint64_t, std::shared_ptr<LiveStream>> streams_;
  std::multimap<pid_t, uint64_t> streams_by_pid_;
  size_t ending_count_ = 0;  // Of `streams_`, those that only wait for their last pass.
  // Those among them that began to end since the last poll. An older one may be stuck in a file.
  std::unordered_set<uint64_t> newly_ending_;
  std::map<uint64_t, std::shared_ptr<LiveStream>> finished_;  // About to be destroyed.
  size_t finished_since_trim_ = 0;
  std::unordered_map<pid_t, Arrivals> arrivals_;
  AdmissionQueue admissions_{loop_, MakeAdmissionHandlers()};
  std::map<pid_t, RecentStream> recent_streams_;
  RecentProcesses recent_processes_;
  std::optional<model::Nanos> overflow_since_;  // While a search for passive agents is due.
  AgentListener listener_;
};

}  // namespace tailfin::daemon
