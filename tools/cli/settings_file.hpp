#pragma once

#include <string>

namespace tailfin::cli {

// The settings and triggers of a TOML file, as options for the agent. An Error gives the line.
std::string ReadSettingsFile(const std::string& path);

}  // namespace tailfin::cli
