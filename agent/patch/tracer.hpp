// Keeps the native probes in step with the settings and the loader.
#pragma once

#include "agent/core/agent.hpp"

namespace tailfin::agent {

Component& NativeTracer();

}  // namespace tailfin::agent
