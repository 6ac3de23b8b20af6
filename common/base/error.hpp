#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tailfin {

enum class ExitStatus { kOk = 0, kCheckFailed = 1, kUsage = 2, kFailed = 3 };

// An operation that cannot go on. The message gives the cause and, after a semicolon or in a
// sentence of its own, the next step.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ExitStatus status = ExitStatus::kFailed)
      : std::runtime_error(message), status_(status) {}

  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

// A failed system call. The message is "<action>: <reason>", with a next step where one is known.
class SystemError : public Error {
 public:
  SystemError(std::string_view action, int code);

  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace tailfin
