// Makes the system calls that recording depends on, and that a kernel or a sandbox may lack.
#pragma once

#include <string>
#include <vector>

namespace tailfin::cli {

struct UnmetNeed {
  std::string text;  // The call, what is lost without it, and what would bring it back.
  bool stops_all = false;
  bool stops_agent = false;
};

std::vector<UnmetNeed> FindUnmetNeeds();

}  // namespace tailfin::cli
