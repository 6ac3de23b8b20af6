// The thread that records one stream: it drains by fill level and at least once a second, and
// rotates. One stream's slow disk write or flood therefore never delays another's.
//
// While the disk refuses, the agent's events stay in shared memory, where they outlive the daemon
// and the agent counts those that do not fit. The daemon's own events, and those of a process that
// has ended, go to the repository's queue. A dump gets both.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "daemon/ingest/drainer.hpp"

namespace tailfin::daemon {

struct Flushed {
  std::string problem = {};  // What keeps events from the reader.
  // The stream's chunks, and the bytes of those that are not on disk: what the disk has refused,
  // and the calls and objects that are alive. Neither is there once the stream has ended, whose
  // last chunk has the calls that never did.
  std::optional<StoredStream> stream = {};
  std::string open_calls = {};
};

// Its functions are called on the stream's thread.
struct FlushOrder {
  std::function<void(const Flushed& flushed)> done;
  bool seals = false;
  std::function<void(Definitions& definitions)> visit = {};  // Before `done`, if the stream lasts.
  model::Nanos until = INT64_MAX;  // The end of the reader's window; live objects are dated in it.
};

class StreamRecorder {
 public:
  // The stream is in the repository. `memory` is null for a process that has no agent.
  StreamRecorder(Repository& repository, const StoredStream& stream, bool keeps_journal,
                 std::shared_ptr<const SharedMemory> memory,
                 std::vector<std::shared_ptr<Contributor>> contributors);
  // Drains once more and seals. The stream stays open for the next daemon.
  ~StreamRecorder();

  // Puts everything that is committed now on disk.
  void Flush(FlushOrder order);
  // The same for the last time, for a process that will write no more.
  void End(model::Nanos time, Moment moment, std::function<void()> done);

 private:
  struct Orders {
    std::vector<FlushOrder> flushes;
    std::optional<model::Nanos> end_time;
    Moment end_moment = Moment::kEnd;
    std::function<void()> ended;
    bool stop = false;
  };

  void Run();
  void Sleep(model::Nanos duration);
  void Wake();
  std::string Attempt(const std::function<void()>& work);
  Flushed CycleWhateverTheDisk(const Orders& orders);
  void BeginQueueing(const std::string& refusal);
  void EndQueueing();
  Flushed Cycle(const Orders& orders);
  std::string ChunksAside(const StoredStream& stream, model::Nanos until, model::Nanos live_until);
  void AwaitContributors(ChunkSeries& series);

  Repository& repository_;
  const model::Process process_;
  const std::shared_ptr<const SharedMemory> memory_;
  Definitions definitions_;
  ChunkSeries series_;
  std::optional<Drainer> drainer_;
  model::Nanos rotate_at_ = 0;
  model::Nanos retry_disk_at_ = 0;
  bool is_refusal_told_ = false;
  std::string last_problem_;

  // wire::Header::doorbell, or one of our own if there is no shared memory.
  std::atomic<uint32_t> own_doorbell_{0};
  std::atomic<uint32_t>& doorbell_;
  const uint32_t doorbell_level_;

  std::mutex mutex_;
  Orders orders_;
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace tailfin::daemon
