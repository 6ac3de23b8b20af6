// The log: one JSON object a line. This keeps the slow headers for that in one source file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

namespace tailfin::daemon {

struct LogField {
  std::string_view name;
  std::variant<int64_t, std::string_view> value;
};

// Without it, the log goes to standard error. The file is rotated, so it stays small.
void LogToFile(const std::string& path);

// What varies belongs in the fields, so that lines of one kind can be found by their message.
void LogInfo(const std::string& message, std::initializer_list<LogField> fields = {});
void LogWarning(const std::string& message, std::initializer_list<LogField> fields = {});

}  // namespace tailfin::daemon
