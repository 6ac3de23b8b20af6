#pragma once

#include "common/settings/settings.hpp"
#include "daemon/ingest/definitions.hpp"
#include "daemon/ingest/shared_memory.hpp"

namespace tailfin::control {
class Stream;
}

namespace tailfin::daemon {

// Adds whether each thread is being recorded, and if not, why. It runs in the stream's job.
void DescribeThreads(pid_t pid, const SharedMemory* memory, const settings::Settings& settings,
                     Definitions& definitions, control::Stream& message);

}  // namespace tailfin::daemon
