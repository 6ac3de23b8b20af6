// Connects to a daemon, and decides whether it may have the process's events and give it orders.
#pragma once

#include <string>

namespace tailfin::agent {

// -1, with errno set, unless a daemon that can be trusted listens in that folder.
int ConnectToDaemon(const std::string& home);

}  // namespace tailfin::agent
