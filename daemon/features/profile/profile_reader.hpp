// --profile in the daemon: turns what the counters of format/wire/profile.hpp have gained into
// events, about once a second and whenever somebody looks.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

// Null for a process that has no shared memory.
std::shared_ptr<Contributor> MakeProfileReader(const StreamContext& context);

}  // namespace tailfin::daemon
