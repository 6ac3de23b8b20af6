// The flags of `tailfind` and `tailfin daemon start`.
#pragma once

#include "common/base/command_line/command_line.hpp"
#include "proto/control.pb.h"

namespace tailfin {

// Sets only the fields whose flags are given.
void DeclareRetention(Options& options, control::Retention& retention);
// `name` is a flag's, without its dashes. Gives what to type instead, or nothing.
std::string SetRetention(const std::string& name, const std::string& text,
                         control::Retention& retention);
bool HasRetention(const std::string& name, const control::Retention& retention);
// The flags that give these fields.
std::vector<std::string> RetentionFlags(const control::Retention& retention);

}  // namespace tailfin
