#include "tests/support/pid_namespace.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

// It also reaps the orphans that come to the first process of a namespace.
void ForkAndFollow() {
  const pid_t child = fork();
  if (child == 0) return static_cast<void>(prctl(PR_SET_PDEATHSIG, SIGKILL));
  int status = 0;
  for (pid_t ended = 0; ended >= 0 && ended != child;) ended = wait(&status);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace

bool EnterPidNamespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWPID | CLONE_NEWNS | (user != 0 ? CLONE_NEWUSER : 0)) != 0) return false;
  if (user != 0) {
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << fmt::format("{0} {0} 1", user);
    std::ofstream("/proc/self/gid_map") << fmt::format("{0} {0} 1", group);
  }
  ForkAndFollow();
  const bool has_own_view = mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                            mount("proc", "/proc", "proc", 0, nullptr) == 0;
  // JVMs and perf maps have files there that are named after pids, which others have too.
  if (has_own_view && !BuildPath("").starts_with("/tmp/") && !SourcePath("").starts_with("/tmp/") &&
      !JdkTool("java").starts_with("/tmp/") && mount("tmpfs", "/tmp", "tmpfs", 0, nullptr) == 0) {
    unsetenv("TMPDIR");
  }
  ForkAndFollow();
  return has_own_view;
}

}  // namespace tailfin::testing
