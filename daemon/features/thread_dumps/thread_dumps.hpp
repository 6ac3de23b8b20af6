// Adds a thread dump to a stream when somebody dumps it, and when a trigger takes a snapshot.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

std::shared_ptr<Contributor> MakeThreadDumps(const StreamContext& context);

}  // namespace tailfin::daemon
