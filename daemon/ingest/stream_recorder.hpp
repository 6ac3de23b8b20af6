// The thread that records one stream: it drains by fill level and at least once a second, and
// rotates. One stream's slow disk write or flood therefore never delays another's.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "daemon/ingest/drainer.hpp"

namespace tailfin::daemon {

class StreamRecorder {
 public:
  // Called on the stream's thread with what kept events from the disk, or with nothing.
  using Done = std::function<void(const std::string& problem)>;

  // The stream is in the repository. `memory` is null for a process that has no agent.
  StreamRecorder(Repository& repository, const StoredStream& stream, bool keeps_journal,
                 std::shared_ptr<const SharedMemory> memory,
                 std::vector<std::shared_ptr<Contributor>> contributors);
  // Drains once more and seals. The stream stays open for the next daemon.
  ~StreamRecorder();

  // Puts everything that is committed now on disk.
  void Flush(Done done);
  // The same for the last time, for a process that will write no more. While the disk refuses,
  // the memory is kept and `done` waits.
  void End(model::Nanos time, Moment moment, std::function<void()> done);

 private:
  struct Orders {
    std::vector<Done> flushes;
    std::optional<model::Nanos> end_time;
    Moment end_moment = Moment::kEnd;
    std::function<void()> ended;
    bool stop = false;
  };

  void Run();
  void Sleep(model::Nanos duration);
  void Wake();
  std::string Attempt(const std::function<void()>& work);
  void Cycle(const Orders& orders);
  void AwaitContributors();

  Repository& repository_;
  const model::Process process_;
  const std::shared_ptr<const SharedMemory> memory_;
  Definitions definitions_;
  ChunkSeries series_;
  std::optional<Drainer> drainer_;
  model::Nanos rotate_at_ = 0;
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
