// The daemon's half of one process's triggers, on the event loop's thread. It sees what the process
// cannot say: that a call still hangs, or that CPU or memory are high. And it takes every action
// that the thread which met the condition has not taken itself.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/settings/settings.hpp"
#include "daemon/features/triggers/inspector.hpp"
#include "daemon/ingest/stream_recorder.hpp"
#include "daemon/runtime/event_loop.hpp"

namespace tailfin::daemon {

class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  struct Subject {
    uint64_t stream;
    pid_t pid;
    std::shared_ptr<const Descriptor> pidfd;
    std::shared_ptr<const SharedMemory> memory;  // Null if the process has no agent.
  };

  Watcher(EventLoop& loop, Repository& repository, Subject subject, StreamRecorder& recorder,
          Inspector& inspector);

  // Takes up the snapshots that an earlier daemon began.
  void Start();
  // Null while the process is detached.
  void Configure(const settings::Settings* settings);
  // Before the stream's last drain. A process that died abnormally gets a snapshot. `noted_signal`,
  // unless it is 0, stands in where the kernel no longer tells how the process ended.
  void End(Moment moment, int noted_signal);

  // Brings a snapshot that is still collecting up to date. `done` comes on the loop's thread.
  void Collect(
      uint64_t snapshot, bool completes, std::function<void()> done = [] {});

  struct Count {
    settings::Trigger trigger;
    uint64_t fired;
  };
  std::vector<Count> Counts();

 private:
  struct Watch {
    settings::Trigger trigger;
    uint64_t key;
    std::shared_ptr<wire::TriggerState> own_state = std::make_shared<wire::TriggerState>();
    int64_t next_reading = 0;  // Of what is judged over a second.
    int64_t cpu_time = -1;
    int64_t cpu_time_at = 0;
  };

  // Its place in shared memory; -1 if it has none.
  int PlaceOf(const Watch& watch) const;
  wire::TriggerState& StateOf(const Watch& watch) const;

  void Schedule(model::Nanos delay);
  void Poll();
  void FindHangingCalls(const Watch& watch, int place, const TickConverter& clock);
  bool IsOverThreshold(Watch& watch, int64_t now) const;
  void Meet(const Watch& watch, wire::ThreadSlot* thread);
  void Act(const settings::Trigger& trigger, model::Nanos time);
  void CompleteAt(uint64_t snapshot, model::Nanos time);

  EventLoop& loop_;
  Repository& repository_;
  const Subject subject_;
  StreamRecorder& recorder_;
  Inspector& inspector_;
  std::vector<Watch> watches_;
  std::optional<TickConverter> clock_;
  const model::Nanos began_ = model::Now();
  bool is_detached_ = false;
  bool is_scheduled_ = false;
};

}  // namespace tailfin::daemon
