// A program to attach to, which checks that nothing about it changes. It prints "ready", does what
// its argument says until its input has a line or ends, and then prints "intact" or what went
// wrong.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

volatile sig_atomic_t has_input;

void Require(bool holds, const char* what) {
  if (holds) return;
  printf("%s\n", what);
  exit(1);
}

// Keeps values in the red zone, a vector register and the carry flag for a while.
bool KeepsRegisters() {
  uint64_t differences = 0;
  asm volatile(
      "mov $0x1234567, %%eax; mov %%rax, -120(%%rsp); movq %%rax, %%xmm0; movq %%rax, %%xmm15\n"
      "mov $1000000, %%ecx; stc\n"
      "1: dec %%ecx; jnz 1b\n"
      "setnc %b0\n"
      "movq %%xmm0, %%rcx; xor %%rax, %%rcx; or %%rcx, %0\n"
      "movq %%xmm15, %%rcx; xor %%rax, %%rcx; or %%rcx, %0\n"
      "xor -120(%%rsp), %%rax; or %%rax, %0"
      : "+d"(differences)
      :
      : "rax", "rcx", "xmm0", "xmm15", "cc", "memory");
  return differences == 0;
}

void Compute() {
  errno = EDOM;
  Require(KeepsRegisters(), "registers changed");
  Require(*static_cast<volatile int*>(&errno) == EDOM, "errno changed");
}

void Pause() {
  for (volatile int round = 0; round < 100;) round = round + 1;
}

void Allocate() {
  void* volatile block = malloc(5000);
  free(block);
  Pause();
}

void Load(const char* path) {
  void* const handle = dlopen(path, RTLD_NOW);
  Require(handle != nullptr, "dlopen failed");
  dlclose(handle);
  dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return Pause(), 0; }, nullptr);
  for (int round = 0; round < 2000; ++round) Pause();
}

void WaitInEpoll() {
  const int set = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  Require(epoll_wait(set, &event, 1, 200'000) == 1, "epoll_wait was interrupted");
}

void Sleep() {
  const Clock::time_point start = Clock::now();
  constexpr timespec kTime{1, 0};
  Require(nanosleep(&kTime, nullptr) == 0, "nanosleep was interrupted");
  Require(Clock::now() - start >= 1s, "nanosleep ended early");
}

void Forbid(uint32_t call, uint32_t action) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, action),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(steps), steps};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  Require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "no seccomp");
}

std::string_view mode;
const char* library;

void Work() {
  const bool is_busy = mode == "compute" || mode == "malloc" || mode == "dlopen" || mode == "gaps";
  if (is_busy) {
    signal(SIGIO, [](int) { has_input = 1; });
    fcntl(STDIN_FILENO, F_SETOWN, getpid());
    fcntl(STDIN_FILENO, F_SETFL, O_ASYNC);
  }
  sigset_t mask{};
  sigaddset(&mask, SIGUSR2);
  sigaddset(&mask, SIGSEGV);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  puts("ready");
  fflush(stdout);
  if (mode == "strict") {
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    char byte = 0;
    syscall(SYS_exit, read(STDIN_FILENO, &byte, 1) < 0 || write(STDOUT_FILENO, "intact\n", 7) < 0);
  }

  Clock::duration longest_gap{};
  for (Clock::time_point last = Clock::now(); is_busy && has_input == 0;) {
    if (mode == "compute") Compute();
    if (mode == "malloc") Allocate();
    if (mode == "dlopen") Load(library);
    if (mode == "gaps") {
      Pause();
      const Clock::time_point now = Clock::now();
      longest_gap = std::max(longest_gap, now - last);
      last = now;
    }
  }
  if (mode == "epoll") WaitInEpoll();
  if (mode == "sleep") Sleep();
  char byte = 0;
  const long count =
      mode == "syscall" ? syscall(SYS_read, STDIN_FILENO, &byte, 1) : read(STDIN_FILENO, &byte, 1);
  Require(count >= 0, "read was interrupted");

  sigset_t mask_now{};
  sigprocmask(SIG_SETMASK, nullptr, &mask_now);
  Require(memcmp(&mask, &mask_now, sizeof mask) == 0, "the signal mask changed");
  if (mode == "gaps") printf("%ld ", longest_gap / 1ns);
  puts("intact");
  exit(0);
}

void* WorkInThread(void* /*unused*/) {
  if (mode == "thread-kills-memfd") Forbid(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
  Work();
  return nullptr;
}

}  // namespace

// A second argument is a library to load, or where the work is done: "in-handler", "after-main".
// "kills NUMBER COMMAND..." and "denies-ptrace COMMAND..." run a command under a seccomp filter.
int main(int count, char** arguments) {
  mode = arguments[1];
  library = count > 2 ? arguments[2] : "";
  const std::string_view place = library;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (mode == "kills-memfd") Forbid(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
  if (mode == "kills-reboot") Forbid(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
  if (mode == "denies-ptrace") {
    Forbid(SYS_ptrace, SECCOMP_RET_ERRNO | EPERM);
    execv(arguments[2], arguments + 2);
  }
  if (mode == "kills") {
    Forbid(strtoul(arguments[2], nullptr, 10), SECCOMP_RET_KILL_PROCESS);
    execvp(arguments[3], arguments + 3);
  }
  if (mode == "locks-all") Require(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "cannot lock");
  if (mode == "locks-future") {
    static char buffer[BUFSIZ];  // Or printing would make a heap, which would show as locked.
    setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    Require(mlockall(MCL_FUTURE) == 0, "cannot lock");
  }
  if (place == "in-handler") {
    signal(SIGUSR1, [](int) { Work(); });
    raise(SIGUSR1);
  }
  if (place == "after-main" || mode == "thread-kills-memfd") {
    pthread_t thread;
    pthread_create(&thread, nullptr, WorkInThread, nullptr);
    if (place == "after-main") pthread_exit(nullptr);
    pthread_join(thread, nullptr);
  }
  Work();
}
