// What /proc tells about a JVM. Nothing here disturbs it.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "common/process/symbols/target_files.hpp"

namespace tailfin::attach {

enum class JvmKind { kNone, kLauncher, kHotSpot, kOpenJ9 };

struct JvmStatus {
  bool stopped = false;
  bool catches_quit = false;
  uid_t user = 0;
  gid_t group = 0;
  std::string inner_pid;  // In its own pid namespace.
};

class JvmProcess {
 public:
  explicit JvmProcess(pid_t pid) : pid_(pid), files_(pid) {}

  pid_t pid() const { return pid_; }
  const symbols::TargetFiles& files() const { return files_; }
  std::string ProcPath(std::string_view name) const;

  JvmKind Kind() const;
  // Throws if the process has ended.
  JvmStatus Status() const;
  // Whether start-up has passed the point where HotSpot prepares for attaching.
  bool HasStarted() const;
  bool IsJdk8() const;
  bool HasMusl() const;
  // Whether it listens for attaching, even if the name of that socket is gone.
  bool HoldsAttachSocket() const;
  bool AttachIsDisabled() const;
  // Whether `on` comes after the last `off` on the command line, in the variables that the JVM
  // reads options from, and in the option files that those name.
  bool HasOption(std::string_view on, std::string_view off) const;

 private:
  std::string Read(std::string_view name) const;
  std::string ReadItsFile(const std::string& path) const;
  std::string WithOptionFiles(std::string_view options, int depth) const;

  pid_t pid_;
  symbols::TargetFiles files_;
};

}  // namespace tailfin::attach
