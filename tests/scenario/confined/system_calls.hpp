// Sets of system calls, and commands that run under a seccomp filter made of one.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tests/support/process.hpp"

namespace tailfin::testing {

using Calls = std::set<int>;

// `names` is as in systemd's SystemCallFilter=, which always adds @default.
Calls CallsOfSystemd(const std::string& names);

// Goes before a command, which any other call then kills.
Words AllowingOnly(const Calls& calls);
// Goes before a command, whose other calls then succeed but are written to the file `report`.
Words ReportingOthers(const Calls& calls, const std::string& report);

struct ReportedCall {
  std::string name;
  std::string thread;
};
std::vector<ReportedCall> ReadReport(const std::string& report);

}  // namespace tailfin::testing
