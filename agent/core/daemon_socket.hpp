// Connects to a daemon, and decides whether it may have the process's events and give it orders.
#pragma once

#include <span>
#include <string>

#include "common/settings/settings.hpp"

namespace tailfin::agent {

// -1, with errno set, unless a daemon that can be trusted listens in `home`. If that is empty, it
// tries the user's folder and then the host-wide one, and sets `home` to the one that answers.
int ConnectToDaemon(std::string& home);

// Call it once, before the host can change its environment. Gives the folder if the environment
// allows no other, or else nothing.
std::string ReadHomeFromEnvironment();
// For an agent that has found no daemon: the folder in which one is most likely to start.
std::string ExpectedHome(const std::string& home);

// Whether the daemon there samples the kernel too, so that a process needs no timers.
bool HasPassiveMark(const std::string& home);

// The STATUS of format/wire/link.hpp.
std::string FormatStatus(const settings::Settings& settings, std::span<const std::string> notices);
// These two name the cause in errno.
std::string Failure(const std::string& action);
std::string DescribeMissingDaemon(const std::string& home);
std::string DescribeOtherDaemon(const std::string& home);

// The process may later change its working folder.
std::string Absolute(const std::string& path);

}  // namespace tailfin::agent
