// Answers an agent's requests for patches (format/wire/patch_plan.hpp), in the background.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

// Null for a process that has no shared memory.
std::shared_ptr<Contributor> MakePlanService(const StreamContext& context);

// For `run`, whose pattern may be meant for any of its processes: the error of an item that has
// matched nothing in process `pid`, nor in any other since `since`. Empty if there is none, or if a
// JVM has been traced since then.
std::string FindUnmatchedItem(pid_t pid, model::Nanos since);

}  // namespace tailfin::daemon
