// What /proc says about the threads of a process that is sampled from outside.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"

namespace tailfin {

struct RunCount {
  int64_t cpu_time = 0;  // In nanoseconds.
  uint64_t times_run = 0;
  bool operator==(const RunCount&) const = default;
};

// It goes on meaning the same process when its pid is reused.
class ProcessThreads {
 public:
  explicit ProcessThreads(pid_t pid);

  pid_t pid() const { return pid_; }
  // Its id in its own pid namespace; nothing if it had been reaped before it was seen.
  std::optional<pid_t> inner_pid() const { return inner_pid_; }
  // Much cheaper than List.
  size_t Count() const;
  std::vector<pid_t> List() const;

  // Nothing if it has ended, or the kernel does not count.
  std::optional<RunCount> ReadRunCount(pid_t thread) const;
  // The id by which the thread knows itself, in its own pid namespace.
  pid_t InnerId(pid_t thread) const;
  // A thread without a name has ended.
  std::string Name(pid_t thread) const;

 private:
  std::string Read(pid_t thread, const char* file) const;

  pid_t pid_;
  Descriptor folder_;
  std::optional<pid_t> inner_pid_;
  bool is_nested_ = false;
};

}  // namespace tailfin
