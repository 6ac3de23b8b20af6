// What the kernel knows about a process: `tailfin.ProcessUsage` once a second, and at its end
// `tailfin.ProcessEnd`, with the `tailfin.FatalSignal` that the agent has noted or a
// `tailfin.OutOfMemoryKill`.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "common/process/memory_watch.hpp"
#include "common/process/symbols/target_files.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/ingest/fault_memory.hpp"

namespace tailfin::daemon {

// As waitpid would give it, for a process that has ended; nothing if the kernel no longer says.
std::optional<int> FindWaitStatus(pid_t pid, const Descriptor& pidfd);

void WriteFatalSignal(const NotedSignal& signal, model::Id thread, model::Id stack,
                      OpenChunk& chunk);

class ProcessFacts final : public Contributor {
 public:
  ProcessFacts(symbols::TargetFiles files, std::shared_ptr<const Descriptor> pidfd,
               std::shared_ptr<const SharedMemory> memory);

  void Contribute(ChunkSeries& series, Moment moment) override;
  void Configure(const settings::Settings* settings) override { is_on_ = settings != nullptr; }
  // "lost CAUSE", from an agent that cannot record at all.
  void Receive(std::string_view word, std::string_view argument, const Descriptor&) override;

 private:
  struct Totals {
    model::Nanos time = 0;
    uint64_t user = 0;
    uint64_t system = 0;
    uint64_t read = 0;
    uint64_t written = 0;
  };

  void WatchMemory();
  void AddLoss(ChunkSeries& series);
  void AddUsage(ChunkSeries& series);
  void AddEnd(ChunkSeries& series);
  void AddOutOfMemoryKill(ChunkSeries& series) const;
  void AddFatalSignal(ChunkSeries& series, std::optional<int> status);

  const symbols::TargetFiles files_;
  const pid_t pid_ = files_.pid();
  const std::shared_ptr<const Descriptor> pidfd_;
  const std::shared_ptr<const SharedMemory> memory_;  // Null without an agent.
  std::atomic<bool> is_on_{true};                     // Stored by Configure, loaded by Contribute.
  std::mutex mutex_;
  std::string cause_of_loss_;  // Under the mutex.
  Totals last_;
  MemoryWatch memory_watch_;
};

}  // namespace tailfin::daemon
