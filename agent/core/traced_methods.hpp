// The table of traced methods. calls.hpp declares what the probes need of it.
#pragma once

#include "agent/core/agent.hpp"

namespace tailfin::agent {

// Makes the roles of methods, the triggers, --events and --threads follow the settings.
Component& TracedMethods();

}  // namespace tailfin::agent
