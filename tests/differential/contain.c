// Runs one trial of the differential suite, and leaves none of its processes behind.
//
// Usage: contain [-n] [-d] [-e FOLDER] [-u UID] -t SECONDS COMMAND...
//   -n  Give it a network with nothing but loopback. Without root that takes a user namespace.
//   -d  Deny it perf events and BPF, as a container's seccomp filter does.
//   -e  For root: give it an empty /run, and the passwd and group files of this folder.
//   -u  For root: run it as this user.
//   -t  Kill it after this long, and exit with 124.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kTimedOut = 124, kFailed = 125 };

static void Check(long result, const char* step) {
  if (result < 0) err(kFailed, "cannot %s", step);
}

static void WriteFile(const char* path, const char* text) {
  FILE* file = fopen(path, "we");
  if (file == NULL || fputs(text, file) < 0 || fclose(file) != 0) {
    err(kFailed, "cannot write %s", path);
  }
}

static void MapToItself(const char* path, unsigned id) {
  char line[64];
  snprintf(line, sizeof line, "%u %u 1", id, id);
  WriteFile(path, line);
}

static void IsolateNetwork(void) {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  Check(unshare(CLONE_NEWNET | (user == 0 ? 0 : CLONE_NEWUSER)), "make a network namespace");
  if (user != 0) {
    WriteFile("/proc/self/setgroups", "deny");
    MapToItself("/proc/self/uid_map", user);
    MapToItself("/proc/self/gid_map", group);
  }
  struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
  const int any_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  Check(any_socket, "open a socket");
  Check(ioctl(any_socket, SIOCSIFFLAGS, &loopback), "bring loopback up");
}

static void IsolateFiles(const char* accounts) {
  Check(unshare(CLONE_NEWNS), "make a mount namespace");
  Check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
  Check(mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), "mount /run");
  static const char* const kFiles[] = {"/etc/passwd", "/etc/group"};
  for (size_t i = 0; i < 2; ++i) {
    char source[4096];
    snprintf(source, sizeof source, "%s%s", accounts, strrchr(kFiles[i], '/'));
    Check(mount(source, kFiles[i], NULL, MS_BIND, NULL), "replace the list of accounts");
  }
}

static void DenyPerf(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  };
  const struct sock_fprog filter = {sizeof steps / sizeof steps[0], steps};
  if (geteuid() != 0) Check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  Check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "install a seccomp filter");
}

static void BecomeUser(uid_t user) {
  Check(setgroups(0, NULL), "drop the groups");
  Check(setgid(user), "change the group");
  Check(setuid(user), "change the user");
}

static pid_t ParentOf(pid_t pid) {
  char text[512];
  snprintf(text, sizeof text, "/proc/%d/stat", pid);
  FILE* file = fopen(text, "re");
  if (file == NULL) return 0;
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  fclose(file);
  const char* const name_end = strrchr(text, ')');
  return name_end == NULL ? 0 : (pid_t)strtol(name_end + strlen(") S "), NULL, 10);
}

// This process is a subreaper, so each round of kills hands it the next generation. A child's pid
// cannot be reused before it is collected here, so no other process can be hit.
static void KillDescendants(void) {
  while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
    DIR* processes = opendir("/proc");
    if (processes == NULL) err(kFailed, "cannot read /proc");
    for (const struct dirent* entry = readdir(processes); entry; entry = readdir(processes)) {
      const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
      if (pid > 0 && ParentOf(pid) == getpid()) kill(pid, SIGKILL);
    }
    closedir(processes);
    usleep(2000);
  }
}

// Returns the command's status. Any signal other than SIGCHLD ends the wait.
static int Supervise(pid_t command, const sigset_t* signals) {
  for (;;) {
    const int number = sigwaitinfo(signals, NULL);
    if (number == SIGALRM) return kTimedOut;
    if (number > 0 && number != SIGCHLD) return 128 + number;
    int status = 0;
    for (pid_t pid = waitpid(-1, &status, WNOHANG); pid > 0; pid = waitpid(-1, &status, WNOHANG)) {
      if (pid == command) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
}

int main(int count, char** words) {
  bool isolates_network = false;
  bool denies_perf = false;
  const char* accounts = NULL;
  uid_t user = 0;
  unsigned seconds = 0;
  for (;;) {
    const int option = getopt(count, words, "+nde:u:t:");
    if (option < 0) break;
    if (option == '?') return kFailed;
    if (option == 'n') isolates_network = true;
    if (option == 'd') denies_perf = true;
    if (option == 'e') accounts = optarg;
    if (option == 'u') user = strtoul(optarg, NULL, 10);
    if (option == 't') seconds = strtoul(optarg, NULL, 10);
  }
  if (optind == count || seconds == 0) errx(kFailed, "needs -t SECONDS and a command");

  sigset_t signals;
  sigset_t none;
  sigemptyset(&signals);
  sigemptyset(&none);
  static const int kAwaited[] = {SIGCHLD, SIGALRM, SIGINT, SIGTERM, SIGHUP};
  for (size_t i = 0; i < sizeof kAwaited / sizeof kAwaited[0]; ++i) {
    sigaddset(&signals, kAwaited[i]);
  }
  sigprocmask(SIG_BLOCK, &signals, NULL);
  Check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
  const pid_t command = fork();
  Check(command, "fork");
  if (command == 0) {
    sigprocmask(SIG_SETMASK, &none, NULL);
    Check(setsid(), "leave the terminal");
    if (isolates_network) IsolateNetwork();
    if (accounts != NULL) IsolateFiles(accounts);
    if (denies_perf) DenyPerf();
    if (user != 0) BecomeUser(user);
    execvp(words[optind], words + optind);
    err(kFailed, "cannot run %s", words[optind]);
  }
  alarm(seconds);
  const int status = Supervise(command, &signals);
  KillDescendants();
  return status;
}
