// --trace in the daemon: `jdk.MethodTrace` events for the calls that have ended, and for those that
// are open when somebody looks or the process ends.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

// Null for a process that has no shared memory.
std::shared_ptr<Contributor> MakeTracedCalls(const StreamContext& context);

}  // namespace tailfin::daemon
