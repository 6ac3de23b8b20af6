// --jdk-events in the daemon. The JVM's files are read in the background, into chunks of their own,
// so that they never hold up the agent's events.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

std::shared_ptr<Contributor> MakeJdkEventImporter(const StreamContext& context);

}  // namespace tailfin::daemon
