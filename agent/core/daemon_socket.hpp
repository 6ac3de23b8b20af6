// Connects to a daemon, and decides whether it may have the process's events and give it orders.
#pragma once

#include <span>
#include <string>

#include "common/settings/settings.hpp"
#include "format/wire/messages.hpp"

namespace tailfin::agent {

// Gives a socket if a daemon that can be trusted listens in `home`, or else -1 with errno set. If
// `home` is empty, it tries the user's folder and then the host-wide one, and sets `home` to the
// one that answers.
int ConnectToDaemon(std::string& home);

// Sends a message with a descriptor, or with -1 for none. It never waits.
bool SendOn(int socket, const wire::from_agent::Message& message, int descriptor);

// Call it once, before the host can change its environment. Gives the folder that TAILFIN_HOME
// names, or nothing if the agent may choose a daemon.
std::string ReadHomeFromEnvironment();
// Gives an agent that has found no daemon the folder in which one is most likely to start.
std::string ExpectedHome(const std::string& home);

// Whether the daemon there samples the kernel too, so that a process needs no timers.
bool HasPassiveMark(const std::string& home);

// Makes the `status` of a message in format/wire/messages.hpp.
std::string FormatStatus(const settings::Settings& settings, std::span<const std::string> notices);
// The first two give a text that ends with the cause in errno.
std::string Failure(const std::string& action);
std::string DescribeMissingDaemon(const std::string& home);
std::string DescribeOtherDaemon(const std::string& home);

// Makes a path absolute, since the process may later change its working folder.
std::string Absolute(const std::string& path);

}  // namespace tailfin::agent
