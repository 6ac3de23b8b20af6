// The environment through which `tailfin run` gets the agent into its command.
#pragma once

#include <string>

namespace tailfin::cli {

// Empty if it is not set.
std::string Variable(const char* name);

// Changes this process's environment, for the programs that it starts from now on.
void PreloadAgent(const std::string& settings);

}  // namespace tailfin::cli
