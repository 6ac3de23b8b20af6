// Usage: filter_calls kill|REPORT NUMBER,... COMMAND...
// Becomes a command that may make the system calls with those numbers. Any other call kills it, as
// under systemd's SystemCallFilter=. Or else it goes ahead, and is first noted in the file REPORT,
// as a line with its number and the name of the thread.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

namespace {

int Install(char* numbers, uint32_t otherwise, unsigned flags) {
  std::vector<sock_filter> steps{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (char* next = numbers; *next != '\0'; next += *next == ',' ? 1 : 0) {
    const auto call = static_cast<uint32_t>(strtoul(next, &next, 10));
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, otherwise));
  const sock_fprog program{static_cast<unsigned short>(steps.size()), steps.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
  if (result < 0) perror("seccomp"), _exit(2);
  return static_cast<int>(result);
}

// Until the last process with the filter has gone.
void Report(int listener, const char* path) {
  const int report = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  for (pollfd input{listener, POLLIN, 0}; poll(&input, 1, -1) > 0 && input.revents == POLLIN;) {
    seccomp_notif call{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    char comm[32];
    snprintf(comm, sizeof comm, "/proc/%u/comm", call.pid);
    char name[32] = "\n";
    const int file = open(comm, O_RDONLY);
    if (read(file, name, sizeof name - 1) < 0) name[0] = '\n';
    close(file);
    dprintf(report, "%d %s", call.data.nr, name);
    seccomp_notif_resp answer{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

// The reporter must not have the filter itself, and the command can make no call to hand it the
// listener. So they share their descriptors until the command's exec.
void InstallWithReporter(char* numbers, const char* path) {
  // The command stores it, and the reporter loads it.
  auto* const listener = new (mmap(nullptr, sizeof(std::atomic<int>), PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0)) std::atomic<int>(-1);
  const pid_t command = getpid();
  if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) == 0) {
    while (*listener < 0 && getppid() == command) usleep(1000);
    if (*listener < 0) _exit(1);
    close_range(STDIN_FILENO, STDERR_FILENO, CLOSE_RANGE_UNSHARE);
    Report(*listener, path);
    _exit(0);
  }
  *listener = Install(numbers, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  if (strcmp(arguments[1], "kill") == 0) {
    Install(arguments[2], SECCOMP_RET_KILL_PROCESS, 0);
  } else {
    InstallWithReporter(arguments[2], arguments[1]);
  }
  execvp(arguments[3], arguments + 3);
  return perror(arguments[3]), 2;
}
