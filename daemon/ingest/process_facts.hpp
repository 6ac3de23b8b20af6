// What the kernel knows about a process: `tailfin.ProcessUsage` once a second, and at its end
// `tailfin.ProcessEnd`, with the `tailfin.FatalSignal` that the agent has noted.
#pragma once

#include <atomic>
#include <memory>

#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

// As waitpid would give it, for a process that has ended; nothing if the kernel no longer says.
std::optional<int> FindWaitStatus(pid_t pid, const Descriptor& pidfd);

class ProcessFacts final : public Contributor {
 public:
  ProcessFacts(pid_t pid, std::shared_ptr<const Descriptor> pidfd,
               std::shared_ptr<const SharedMemory> memory);

  void Contribute(ChunkSeries& series, Moment moment) override;
  void Configure(const wire::Settings* settings) override { is_on_ = settings != nullptr; }

 private:
  struct Totals {
    model::Nanos time = 0;
    uint64_t user = 0;
    uint64_t system = 0;
    uint64_t read = 0;
    uint64_t written = 0;
  };

  void AddUsage(ChunkSeries& series);
  void AddEnd(ChunkSeries& series);
  void AddFatalSignal(ChunkSeries& series, std::optional<int> status);

  const pid_t pid_;
  const std::shared_ptr<const Descriptor> pidfd_;
  const std::shared_ptr<const SharedMemory> memory_;  // Null without an agent.
  std::atomic<bool> is_on_{true};                     // Stored by Configure, loaded by Contribute.
  Totals last_;
};

}  // namespace tailfin::daemon
