// Decides what the daemon samples of one stream's process from outside, and adds the result to the
// stream: its running threads unless an agent samples them, its waiting ones, and the
// fatal signal that a passive agent has noted. Whoever takes the CPU samples, it sees to it that
// they add up to the kernel's count.
#pragma once

#include "daemon/features/observe/agent_ledger.hpp"
#include "daemon/features/observe/hub.hpp"
#include "daemon/features/observe/observer_job.hpp"
#include "daemon/features/observe/saved_counts.hpp"
#include "daemon/features/observe/timer_audit.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

class Observer final : public Contributor {
 public:
  struct Subject {
    std::shared_ptr<Program> program = {};
    std::shared_ptr<const Descriptor> pidfd = {};
    std::shared_ptr<const SharedMemory> memory = {};  // Null below the sampling level.
    FollowRule rule = {};
    // An agent without its thread can change the interval of its timers, but cannot make any.
    bool has_timers = false;
    // Somebody waits to hear whether the process can be sampled, so Configure throws if it cannot.
    bool is_asked_for = false;
    // From the stream's job: Configure should be called again, since the agent has stepped back.
    std::function<void()> on_hazard = {};
    bool is_resumed = false;  // An earlier daemon sampled it.
    // The reading of the process's CPU clock from which the stream counts, if that is in the past.
    std::optional<model::Nanos> counts_from = {};
    // The stream's last reading is left here for the process's next stream, by the control thread.
    std::shared_ptr<std::optional<model::Nanos>> counted_until = {};
    std::shared_ptr<SavedCounts> saved_counts = {};  // Null if no daemon will follow this one.
    uint64_t stream = 0;
  };

  Observer(symbols::TargetFiles files, std::shared_ptr<Hub> hub, Subject subject,
           SendToAgent send_to_agent);

  ~Observer() override;

  void BeginPass(const Pass& pass) override;
  void ReviewBlock(ChunkSeries& series, ProgressLog& log) override;
  void ReportProgress(ChunkSeries& series, ProgressLog& log, const Pass& pass) override;
  void ForEachProgress(const std::function<void(wire::Progress&)>& visit) const override;
  void Contribute(ChunkSeries& series, Phase phase) override;
  void End(Phase phase) override;
  void Receive(const wire::from_agent::Message& message, const Descriptor& descriptor) override;
  bool IsBusy() const override { return settling_.has_value(); }
  void Configure(const settings::Settings* settings) override;
  std::vector<std::string> TakeNotices() override { return std::exchange(notices_, {}); }

  // These are for the control thread too.
  // For a passive agent that has spoken after the stream began.
  void Widen(Reach reach);
  // For a standing rule that has chosen the process after the stream began.
  void FollowDescendants();
  bool has_new_hazard() const { return Hazard() != known_hazard_ || is_python_ != was_python_; }
  // The signal that a passive agent has noted as fatal; 0 if there is none.
  int FindFatalSignal() const;
  // Tells an agent without its thread how often to sample, if at all.
  void OrderSamples() const;
  void Notify(const std::string& message);

 private:
  wire::Hazard Hazard() const;
  bool IsBeyondAgent(const settings::Settings& settings) const;
  std::optional<model::Nanos> ReadClock() const;
  void LookForLibpython();
  void ConfigureHub();
  void HandOverCount();
  void SaveCount(std::optional<model::Nanos> position, Phase phase);
  void ConfigureWall(const settings::Settings* settings);
  void RouseWall(const ChunkSeries& series);
  void UpdateFaultArea();
  void BeginSettling(Phase phase);
  void CheckSettling();
  void RestartAudit();
  void AuditTimers();
  std::optional<Fault> TakeFault(Phase phase) const;

  const symbols::TargetFiles files_;
  const std::shared_ptr<Hub> hub_;
  const Subject subject_;
  const std::shared_ptr<ObserverJob> job_;
  const std::unique_ptr<AgentLedger> agent_ledger_;  // Null without shared memory.
  const std::shared_ptr<AgentWalks> agent_walks_;    // Likewise.

  // The stream's job's own.
  struct Settling {
    model::Nanos deadline;
    bool is_final;
  };
  std::optional<Settling> settling_;      // While a pass waits for the samples so far.
  std::optional<model::Nanos> cpu_time_;  // As the pass began.
  bool has_run_ = true;                   // Since the pass before.
  bool has_sought_libpython_ = false;
  bool has_drained_ = false;  // In this pass.
  Phase pass_phase_ = Phase::kRoutine;
  std::optional<model::Nanos> saved_position_;
  RecentStacks recent_stacks_;
  model::Nanos waits_reported_at_ = wire::SteadyNow();

  // The control thread's own.
  FollowRule rule_ = subject_.rule;
  std::shared_ptr<const settings::Settings> settings_;  // Null while the process is detached.
  bool has_timers_ = subject_.has_timers;
  bool was_python_ = false;  // As of the last Configure.
  bool is_counted_only_ = false;
  bool has_begun_ = false;
  std::tuple<model::Nanos, bool, bool> wall_settings_ = {};
  bool has_sampled_waits_ = false;
  bool wants_hooks_ = false;
  std::vector<std::string> notices_;

  // Configure stores these, and Contribute loads them. They order nothing else.
  std::atomic<wire::Hazard> known_hazard_{wire::Hazard::kNone};
  std::atomic<bool> samples_cpu_{false};
  std::atomic<bool> is_detached_{false};
  std::atomic<bool> owes_notice_of_hooks_{false};
  std::atomic<bool> has_new_settings_{false};

  std::atomic<bool> is_python_;  // Contribute stores it, and Configure loads it.

  std::mutex mutex_;  // Guards the rest.
  std::string thread_pattern_;
  std::optional<uint32_t> filters_seen_;  // By the agent, of seccomp.
  bool has_new_filter_ = false;
  std::optional<TimerAudit> audit_;  // While an agent without its thread takes the samples.
};

}  // namespace tailfin::daemon
