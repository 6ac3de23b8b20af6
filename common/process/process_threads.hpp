// What /proc says about the threads of a process that is sampled from outside.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "common/process/procfs.hpp"

namespace tailfin {

struct RunCount {
  int64_t cpu_time = 0;  // In nanoseconds.
  uint64_t times_run = 0;
  int64_t run_delay = 0;  // Its time in the run queue, up to when it last got a processor.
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
  std::optional<ProcessStat> ReadStat(pid_t thread) const;
  // How often it has blocked.
  uint64_t CountVoluntarySwitches(pid_t thread) const;
  // The kernel's function in which it sleeps. Reading it takes no right to trace.
  std::string WaitChannel(pid_t thread) const;
  // The kernel's functions, innermost first. Only root may read them.
  std::vector<std::string> KernelStack(pid_t thread) const;
  // The id by which the thread knows itself, in its own pid namespace.
  pid_t InnerId(pid_t thread) const;
  // The reverse; 0 if there is no such thread. In a nested namespace it reads every thread.
  pid_t OuterId(pid_t inner_id) const;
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
