// The one place that says what the daemon adds to a stream besides the agent's events.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "common/process/symbols/target_files.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

struct StreamContext {
  pid_t pid;
  std::shared_ptr<const Descriptor> pidfd;     // Closed if the process had gone before it was seen.
  std::shared_ptr<const SharedMemory> memory;  // Null if the process has no agent.
  // From any thread; never waits. A descriptor of -1 is none.
  std::function<bool(std::string_view message, int descriptor)> send_to_agent;
  std::shared_ptr<Contributor> inspector = {};
  Repository* repository = nullptr;
  const StoredStream* stream = nullptr;  // Only lent.
  std::shared_ptr<Contributor> pulse = {};
  std::shared_ptr<Contributor> observer = {};
};

// On the event loop's thread.
std::vector<std::shared_ptr<Contributor>> MakeContributors(const StreamContext& context,
                                                           const symbols::TargetFiles& files);

}  // namespace tailfin::daemon
