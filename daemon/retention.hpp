// The flags of `tailfind` and `tailfin daemon start`.
#pragma once

#include "format/base/command_line.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

// Sets only the fields whose flags are given.
void DeclareRetention(Options& options, control::Retention& retention);
// The flags that give these fields.
std::vector<std::string> RetentionFlags(const control::Retention& retention);

}  // namespace tailfin::daemon
