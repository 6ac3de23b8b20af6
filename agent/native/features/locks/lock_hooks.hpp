// --lock for pthread mutexes and read-write locks. A lock that is free costs a try, and no clock.
#pragma once

#include "agent/core/agent.hpp"

namespace tailfin::agent {

Component& NativeLockEvents();

}  // namespace tailfin::agent
