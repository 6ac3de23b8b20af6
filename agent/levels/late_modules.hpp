// After an attach, the hooks must also reach the modules that the host loads later.
#pragma once

#include "agent/core/agent.hpp"

namespace tailfin::agent {

Component& LateModuleHooks();

}  // namespace tailfin::agent
