// What the kernel knows about a process: `tailfin.ProcessUsage` and the state of its machine once a
// second, and at its end `tailfin.ProcessEnd`, with the `tailfin.FatalSignal` that the agent has
// noted or a `tailfin.OutOfMemoryKill`.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

std::shared_ptr<Contributor> MakeProcessFacts(const StreamContext& context);

}  // namespace tailfin::daemon
