// Keeps spdlog's slow header in one source file.
#pragma once

#include <string>

namespace tailfin::daemon {

// Without it, the log goes to standard error. The file is rotated, so it stays small.
void LogToFile(const std::string& path);

void LogInfo(const std::string& message);
void LogWarning(const std::string& message);

}  // namespace tailfin::daemon
