// Records one stream, as a Job on the daemon's pool. It makes a pass over the stream when the
// doorbell rings, when somebody asks, and once a second unless the process is idle:
//
//   drain ──► let contributors add ──► wait for busy ones ──► seal, if due ──► answer the readers
//
// Most passes end after the second step. A pass that waits gives its thread back, and drains each
// time that it looks again. So one stream's slow file or flood of events never delays another's.
//
// While the disk refuses, the agent's events stay in shared memory, where they outlive the daemon
// and the agent counts those that do not fit. The daemon's own events, and those of a process that
// has ended, go to the store's backlog. A dump gets both.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "daemon/ingest/doorbells.hpp"
#include "daemon/ingest/drainer.hpp"
#include "daemon/runtime/job.hpp"

namespace tailfin::daemon {

// What all recorders of a daemon share.
struct IngestThreads {
  // All streams write to one disk, so more threads would not help if that is slow.
  WorkerPool pool{"ingest", WorkerPool::CountProcessors(), 4 + 4 * WorkerPool::CountProcessors()};
  Doorbells doorbells;
};

struct Flushed {
  std::string problem = {};  // What keeps events from the reader.
  // The stream's chunks; nothing once it has ended.
  std::optional<StoredStream> stream = {};
  // The bytes of chunks that are not on disk: those that it has refused, and one with what is still
  // going on. The last chunk of a stream that has ended has that already.
  std::string unstored_chunks = {};
};

// Its functions are called in the stream's job. If the stream has ended, `done` is called at once.
struct FlushOrder {
  std::function<void(const Flushed& flushed)> done;
  bool seals = false;
  std::function<void(Definitions& definitions)> visit = {};  // Before `done`, if the stream lasts.
  model::Nanos window_end = INT64_MAX;
  std::optional<model::Nanos> threads_wanted_since = {};
  bool wants_holders = false;
};

class StreamRecorder {
 public:
  // The stream is in the repository. `memory` is null for a process that has no agent.
  StreamRecorder(IngestThreads& threads, Repository& repository, const StoredStream& stream,
                 bool keeps_journal, std::shared_ptr<const SharedMemory> memory);
  StreamRecorder(const StreamRecorder&) = delete;
  StreamRecorder& operator=(const StreamRecorder&) = delete;
  // Calls Stop, and waits for that last pass.
  ~StreamRecorder();

  // `stream` is the one that the constructor had.
  void Start(const StoredStream& stream, const Contributors& contributors);

  // None of these waits.
  // Puts everything that is committed now on disk.
  void Flush(FlushOrder order);
  // Brings a snapshot of this stream up to date.
  void CollectSnapshot(uint64_t number, bool completes, std::function<void()> done);
  // While it rests and has no open chunk, routine passes come only once for each period of
  // rotation.
  void SetResting(bool is_resting);
  // Seals the open chunk. Later ones have these labels.
  void Relabel(settings::Labels labels);
  // Makes the last pass, for a process that will write no more. `phase` is kEnd or kReplaced.
  void End(model::Nanos time, Phase phase, std::function<void()> done);
  // Makes this daemon's last pass. The stream stays open for the next daemon.
  void Stop();

  // How long ago the agent's buffer was last emptied.
  model::Nanos lag() const;

 private:
  struct Orders {
    std::vector<FlushOrder> flushes;
    Phase phase = Phase::kRoutine;
    model::Nanos end_time = 0;
    std::function<void()> on_ended;
    std::optional<settings::Labels> labels = {};
  };
  // The chunk that only the readers of one pass get.
  struct DumpOnlyChunk {
    DumpOnlyChunk(Repository& repository, const model::Process& process, Definitions& definitions);

    MemoryOutput output;
    ChunkSeries series;
  };
  struct ActivePass {
    enum class Step { kDrain, kAwaitContributors, kAwaitDumpOnlyChunk };

    Orders orders;
    Pass pass;
    bool rotates = false;
    Step step = Step::kDrain;
    model::Nanos waits_since = 0;
    model::Nanos looks_again_at = 0;
    Flushed flushed = {};
    std::unique_ptr<DumpOnlyChunk> dump_only_chunk = {};
  };

  // One run of the job. It gives the time of the next.
  model::Nanos Run();
  bool BeginPass(model::Nanos now);
  // These give true once the pass is complete.
  bool AdvanceWithRetries();
  bool Advance();
  void DrainAndGather(const Limits& limits);
  bool MustWaitFor(ChunkSeries& series);
  void TakeNextLabels();
  void SealIfDue(const Limits& limits);
  void BeginDumpOnlyChunk(const Limits& limits);
  void DescribeOngoing(ChunkSeries& series);
  void Fail(const std::exception& error);
  // False if the recorder is done.
  bool FinishPass();
  model::Nanos ChooseNextRun(model::Nanos now);

  void Drain(const Limits& limits);
  void PauseDoorbell();
  void WaitForDisk(const std::string& refusal);
  void ReturnToDiskIfItWorks();

  IngestThreads& threads_;
  Repository& repository_;
  const std::shared_ptr<const SharedMemory> memory_;

  // The job's own.
  model::Process process_;
  Definitions definitions_;
  DiskOutput disk_;
  BacklogOutput backlog_;
  ChunkSeries series_;
  std::optional<Drainer> drainer_;
  std::optional<ActivePass> active_;
  std::optional<settings::Labels> next_labels_;  // They wait for the open chunk to be sealed.
  model::Nanos next_routine_ = 0;
  model::Nanos rotate_at_ = 0;
  // Set while the disk refuses: when to see whether it works again.
  std::optional<model::Nanos> retry_disk_at_;
  bool is_refusal_logged_ = false;
  std::string last_problem_;
  // A producer that rings and has little to drain is left waiting for a while.
  model::Nanos doorbell_pause_ = 0;
  model::Nanos doorbell_paused_until_ = 0;

  std::atomic<model::Nanos> drained_at_;  // The job stores it; lag loads it. It orders nothing.

  // SetResting stores it and then wakes the job, which loads it as it chooses its next run.
  std::atomic<bool> is_resting_{false};

  std::mutex mutex_;  // Guards the next two.
  Orders orders_;
  bool is_done_ = true;  // Before Start, and after the last pass.
  std::condition_variable done_;

  const std::shared_ptr<Job> job_;
  std::optional<Doorbells::Bell> doorbell_;
};

}  // namespace tailfin::daemon
