// --leaks in the daemon: a `jdk.OldObjectSample` for each sampled object that is still alive when
// somebody looks or the process ends. See format/wire/live_objects.hpp.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

// Null for a process that has no shared memory.
std::shared_ptr<Contributor> MakeLiveObjects(const StreamContext& context);

}  // namespace tailfin::daemon
