// The part of a daemon's folder that is safe to mount in a container.
#pragma once

namespace tailfin::wire {

// A subfolder with only kAgentSocket and kPassiveMark. To an agent it is a home like any other.
inline constexpr const char* kAgentsFolder = "agents";

}  // namespace tailfin::wire
