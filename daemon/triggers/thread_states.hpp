#pragma once

#include "daemon/ingest/definitions.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "format/wire/settings.hpp"

namespace tailfin::control {
class Stream;
}

namespace tailfin::daemon {

// Adds whether each thread is being recorded, and if not, why. On the stream's thread.
void DescribeThreads(pid_t pid, const SharedMemory* memory, const wire::Settings& settings,
                     Definitions& definitions, control::Stream& message);

}  // namespace tailfin::daemon
