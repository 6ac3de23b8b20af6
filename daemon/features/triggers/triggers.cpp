#include "daemon/features/triggers/triggers.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>

#include "common/process/procfs.hpp"
#include "common/process/wait_status.hpp"
#include "daemon/features/triggers/deadlock_watch.hpp"
#include "daemon/features/triggers/inspector.hpp"
#include "daemon/features/triggers/watcher.hpp"
#include "daemon/ingest/fatal_signal.hpp"
#include "daemon/ingest/stream_recorder.hpp"
#include "daemon/runtime/event_loop.hpp"
#include "daemon/runtime/log.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

constexpr model::Nanos kShortestPollInterval = 20 * model::kMillisecond;
constexpr model::Nanos kLongestPollInterval = 100 * model::kMillisecond;

// These are how processes are asked to end.
bool IsOrdinaryEnd(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE;
}

class Triggers final : public Contributor,
                       private Watcher::Actions,
                       public std::enable_shared_from_this<Triggers> {
 public:
  explicit Triggers(const StreamContext& context)
      : loop_(context.loop),
        repository_(context.repository),
        recorder_(context.recorder),
        stream_(context.stream.identity.process.stream),
        process_start_(context.stream.identity.process_start),
        is_resumed_(context.is_resumed),
        pid_(context.files.pid()),
        pidfd_(context.pidfd),
        memory_(context.memory),
        find_fatal_signal_(context.find_fatal_signal),
        inspector_(context.files, context.send_to_agent),
        deadlocks_(context.files) {}

  void BeginPass(const Pass& pass) override {
    if (pass.wants_holders && pass.phase == Phase::kFlush) inspector_.FindHolders();
  }
  void Receive(const wire::from_agent::Message& message,
               const Descriptor& /*descriptor*/) override {
    if (std::holds_alternative<wire::from_agent::HoldersFound>(message))
      inspector_.NoteHoldersFound();
  }

  void Contribute(ChunkSeries& series, Phase phase) override {
    if (phase != Phase::kSeal) inspector_.WriteFindings(series);
  }
  bool IsBusy() const override { return inspector_.IsBusy(); }

  // Takes up the snapshots that an earlier daemon began.
  void Start() override {
    for (const control::Snapshot& snapshot : repository_.ListPendingSnapshots(stream_)) {
      CompleteSnapshotAt(snapshot.number(), snapshot.to());
    }
  }

  void Configure(const settings::Settings* settings) override {
    if (has_ended_) return;
    is_detached_ = settings == nullptr;
    watcher_.Configure(is_detached_ ? std::vector<settings::Trigger>() : settings->triggers);
    if (!std::exchange(is_configured_, true) && is_resumed_) RecallFirings();
    SchedulePoll(0);
    const auto watched = is_detached_ ? 0
                                      : std::ranges::count_if(settings->triggers,
                                                              &settings::Trigger::WatchesCollector);
    has_new_collector_trigger_ = std::exchange(collector_triggers_, watched) < watched;
  }

  std::vector<std::string> TakeNotices() override {
    if (!std::exchange(has_new_collector_trigger_, false) || (memory_ && IsJvm(pid_))) return {};
    return {fmt::format(
        "triggers on heap and gc fire only in a JVM that has the agent, which process {} is not; "
        "'rss > 2G' watches any process's memory",
        pid_)};
  }

  void Describe(control::Stream& stream) override {
    for (const auto& [trigger, fired] : watcher_.Counts()) {
      control::Trigger& entry = *stream.add_triggers();
      entry.set_text(settings::FormatTrigger(trigger));
      entry.set_fired(fired);
    }
  }

  void End(Phase phase) override {
    has_ended_ = true;
    inspector_.NoteHoldersFound();
    watcher_.PollForLastTime();
    if (phase != Phase::kEnd || is_detached_ || (*pidfd_ && !IsReadable(*pidfd_))) return;
    const std::string reason = DescribeAbnormalEnd();
    if (reason.empty()) return;
    // The process may have died long ago, while no daemon ran.
    const model::Nanos now = model::Now();
    const model::Nanos died = FatalSignalInBuffer() != 0 ? memory_->header().fault.time : now;
    const model::Nanos time = std::clamp<model::Nanos>(died, 0, now);
    repository_.BeginSnapshot(stream_, reason, time,
                              {time - settings::Trigger().before, now + 60 * model::kSecond});
  }

 private:
  void NoteFiring(const std::string& condition, wire::TraceId thread) override {
    inspector_.NoteFiring(condition, thread);
  }
  void ListThreads(pid_t os_id, wire::TraceId thread) override {
    inspector_.ListThreads(os_id, thread);
  }
  void ListHeap() override { inspector_.ListHeap(); }
  void FindHolders() override { inspector_.FindHolders(); }
  bool HasNewDeadlock() override { return deadlocks_.HasFoundNew(); }

  void TakeSnapshot(const std::string& condition, model::Nanos time,
                    model::TimeRange window) override {
    const uint64_t number = repository_.BeginSnapshot(stream_, condition, time, window);
    if (number == 0) return;
    LogInfo("a snapshot is taken",
            {{"pid", pid_}, {"trigger", condition}, {"snapshot", static_cast<int64_t>(number)}});
    recorder_.Flush({.done = [](const Flushed&) {}, .threads_wanted_since = time});
    recorder_.CollectSnapshot(number, false, [] {});
    CompleteSnapshotAt(number, window.to);
  }

  // Counts that are not in shared memory went with the last daemon. The snapshots tell how often
  // each trigger has fired and when, so that --limit and --cooldown still hold.
  void RecallFirings() {
    if (!watcher_.has_triggers()) return;
    for (const control::Snapshot& snapshot : repository_.ListSnapshots()) {
      if (std::cmp_equal(snapshot.stream().pid(), pid_) &&
          snapshot.stream().process_start() == process_start_) {
        watcher_.RecallFiring(snapshot.reason(), snapshot.time());
      }
    }
  }

  void CompleteSnapshotAt(uint64_t number, model::Nanos time) {
    loop_.After(std::max<model::Nanos>(time - model::Now(), 0), [weak = weak_from_this(), number] {
      if (const auto self = weak.lock()) self->recorder_.CollectSnapshot(number, true, [] {});
    });
  }

  // Polls take at most a fiftieth of the control thread, unless they would then be too rare.
  void SchedulePoll(model::Nanos delay) {
    if (!watcher_.has_triggers() || std::exchange(is_poll_scheduled_, true)) return;
    loop_.After(delay, [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self) return;
      self->is_poll_scheduled_ = false;
      const int64_t start = wire::SteadyNow();
      self->watcher_.Poll();
      self->SchedulePoll(std::clamp(50 * (wire::SteadyNow() - start), kShortestPollInterval,
                                    kLongestPollInterval));
    });
  }

  // 0 unless an agent with shared memory has noted one.
  int FatalSignalInBuffer() const {
    if (!memory_ || memory_->header().fault.state != wire::Fault::kFatal) return 0;
    const int untrusted = memory_->header().fault.signal;
    return std::clamp(untrusted, 0, SIGRTMAX);
  }

  // Empty if the process has ended in an ordinary way.
  std::string DescribeAbnormalEnd() const {
    std::optional<int> status = *pidfd_ ? FindWaitStatus(pid_, *pidfd_) : std::nullopt;
    const int noted = status ? 0 : std::max(find_fatal_signal_(), FatalSignalInBuffer());
    if (noted != 0) status = W_EXITCODE(0, noted);
    const bool is_asked_to_end = status && WIFSIGNALED(*status) && IsOrdinaryEnd(WTERMSIG(*status));
    if (memory_ && HasDiedOutOfMemory(memory_->header(), status))
      return std::string(kRanOutOfMemory);
    if (status)
      return WIFSIGNALED(*status) && !is_asked_to_end ? DescribeDeathBy(WTERMSIG(*status)) : "";
    // Before Linux 6.15 a quick parent takes the status away. Short-lived children often end in
    // _exit, so only a process that has run for a while counts.
    const bool is_long_lived = model::Now() - began_ > 10 * model::kSecond;
    const bool has_skipped_exit = memory_ && memory_->header().has_called_exit == 0;
    return is_long_lived && has_skipped_exit ? "ended without calling exit" : "";
  }

  EventLoop& loop_;
  Repository& repository_;
  StreamRecorder& recorder_;
  const uint64_t stream_;
  const uint64_t process_start_;
  const bool is_resumed_;
  const pid_t pid_;
  const std::shared_ptr<const Descriptor> pidfd_;
  const std::shared_ptr<const SharedMemory> memory_;
  const std::function<int()> find_fatal_signal_;
  const model::Nanos began_ = model::Now();
  Inspector inspector_;

  // The control thread's own.
  DeadlockWatch deadlocks_;
  ptrdiff_t collector_triggers_ = 0;
  bool has_new_collector_trigger_ = false;
  Watcher watcher_{pid_, memory_.get(), *this};
  bool is_detached_ = false;
  bool is_configured_ = false;
  bool has_ended_ = false;
  bool is_poll_scheduled_ = false;
};

}  // namespace

std::shared_ptr<Contributor> MakeTriggers(const StreamContext& context) {
  return std::make_shared<Triggers>(context);
}

}  // namespace tailfin::daemon
