// The daemon's half of a process's triggers, and the snapshot of a process that dies abnormally.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

std::shared_ptr<Contributor> MakeTriggers(const StreamContext& context);

}  // namespace tailfin::daemon
