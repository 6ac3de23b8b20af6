// Does one of the things that a recorder could spoil, and prints what it sees. It first says
// "ready" and waits for a line, so that a test can attach. With no argument it lists the hazards.
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

// Several intervals of the sampler, with no system call and no look at a clock.
extern "C" [[gnu::noipa]] void Work() {
  for (int count = 0; count < 100'000'000; ++count) asm volatile("");
}

namespace {

void Say(const char* text) {
  if (write(STDOUT_FILENO, text, strlen(text)) < 0) _exit(1);
}

void Must(bool holds) {
  if (!holds) _exit(99);
}

// Calls that are not listed get the other action.
class Filter {
 public:
  Filter(std::initializer_list<uint32_t> calls, uint32_t action, uint32_t otherwise) {
    steps_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
    for (const uint32_t call : calls) {
      steps_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
      steps_.push_back(BPF_STMT(BPF_RET | BPF_K, action));
    }
    steps_.push_back(BPF_STMT(BPF_RET | BPF_K, otherwise));
    program_ = {static_cast<uint16_t>(steps_.size()), steps_.data()};
    Must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  }

  const sock_fprog* program() const { return &program_; }
  void Install() const { Must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program_) == 0); }

 private:
  std::vector<sock_filter> steps_;
  sock_fprog program_{};
};

Filter OnlyOutput() {
  return {{SYS_write, SYS_exit_group}, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS};
}

[[noreturn]] void WorkAndEnd() {
  Work();
  Say("done\n");
  _exit(0);
}

// The kernel refuses strict mode to a process that has a filter, as one without perf events has.
[[noreturn]] void WorkInStrictMode(int result_of_entry) {
  Must(result_of_entry == 0 || prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER);
  Work();
  Say("done\n");
  for (;;) syscall(SYS_exit, 0);
}

void Sandbox() {
  const Filter filter = OnlyOutput();
  filter.Install();
  WorkAndEnd();
}

void SandboxOfAllThreads() {
  static std::atomic<bool> has_started{false};
  std::thread([] {
    for (has_started = true;;) Work();
  }).detach();
  while (!has_started) sched_yield();
  const Filter filter = OnlyOutput();
  Must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, filter.program()) ==
       0);
  WorkAndEnd();
}

void SandboxThroughLookUp(void* library) {
  const auto call = reinterpret_cast<int (*)(int, ...)>(dlsym(library, "prctl"));
  const Filter filter = OnlyOutput();
  Must(call(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter.program()) == 0);
  WorkAndEnd();
}

void SandboxInPlugin() {
  WorkInStrictMode(
      reinterpret_cast<int (*)()>(dlsym(dlopen(PLUGIN, RTLD_LAZY), "EnterStrictMode"))());
}

void CrashInSandbox() {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const Filter filter = OnlyOutput();
  filter.Install();
  asm volatile("ud2");
}

void PrintBacktraceOfCrash() {
  signal(SIGILL, [](int) {
    void* frames[64];
    printf("%d frames\n", backtrace(frames, std::size(frames)));
    exit(4);
  });
  asm volatile("ud2");
}

void ReportChild(pid_t child) {
  int status = 0;
  Must(waitpid(child, &status, 0) == child);
  printf("child %d\n", status);
}

template <pid_t (*kFork)()>
void SandboxInChild() {
  const pid_t child = kFork();
  child == 0 ? Sandbox() : ReportChild(child);
}

pid_t ForkRaw() { return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); }

void FamilyInSandbox() {
  const Filter filter({SYS_timer_create, SYS_sigaltstack, SYS_memfd_create, SYS_socket, SYS_mremap},
                      SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
  filter.Install();
  std::thread(Work).join();
  const pid_t child = fork();
  if (child == 0) _exit(execlp("echo", "echo", "from a program", nullptr));
  ReportChild(child);
  printf("shell %d\n", system("exit 3"));  // NOLINT(bugprone-command-processor)
}

void ReadSignals() {
  sigset_t all;
  memset(&all, 0xff, sizeof all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  Work();
  signalfd_siginfo info{};
  printf("read %zd\n", read(signals, &info, sizeof info));
  Work();
  const timespec no_wait{};
  printf("waited for %d\n", sigtimedwait(&all, nullptr, &no_wait));
}

void BlockSignalsRaw() {
  uint64_t signals = ~uint64_t{0};
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &signals, nullptr, sizeof signals);
  Work();
  syscall(SYS_rt_sigpending, &signals, sizeof signals);
  printf("pending %lx\n", signals);
}

void LookAtSignalState() {
  const auto look = [] {
    Work();
    stack_t stack{};
    sigaltstack(nullptr, &stack);
    printf("stack %d %zu, handlers", stack.ss_flags, stack.ss_size);
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action {};
      if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL)
        printf(" %d", number);
    }
    puts(sysv_signal(SIGBUS, SIG_DFL) == SIG_DFL ? "" : " and one more");
  };
  look();
  std::thread(look).join();
}

// With no signal stack, the handler has all of its thread's own.
void HandleOnLargeStack() {
  struct sigaction action {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    volatile char room[512 << 10];
    for (volatile char& byte : room) byte = 1;
    Say("handled\n");
  };
  sigaction(SIGUSR1, &action, nullptr);
  const auto work_and_signal = [] { Work(), raise(SIGUSR1); };
  work_and_signal();
  std::thread(work_and_signal).join();
}

// An overrun meets a guard page.
void SetSignalStack(size_t size) {
  char* const guard = static_cast<char*>(
      mmap(nullptr, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const stack_t stack{.ss_sp = guard + 4096, .ss_flags = 0, .ss_size = size};
  Must(mprotect(guard, 4096, PROT_NONE) == 0 && sigaltstack(&stack, nullptr) == 0);
}

void WorkOnSmallSignalStack() {
  SetSignalStack(8192);
  struct sigaction action {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    volatile char room[2048];
    room[0] = 0;
    Work();
    room[1] = room[0];
  };
  sigaction(SIGUSR1, &action, nullptr);
  raise(SIGUSR1);
}

void CancelAndChangeUser() {
  pthread_t thread{};
  const auto work = [](void*) -> void* {
    for (;; pthread_testcancel()) Work();
  };
  Must(pthread_create(&thread, nullptr, work, nullptr) == 0);
  printf("setuid %d\n", setuid(getuid()));
  Work();
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  printf("cancelled %d\n", result == PTHREAD_CANCELED ? 1 : 0);
}

long StatusField(const std::string& name) {
  std::ifstream status("/proc/self/status");
  long value = -1;
  for (std::string word; status >> word;) {
    if (word == name) status >> value;
  }
  return value;
}

// It has less than 6 MiB, and the agent's buffer alone is 16.
void LockMemory() {
  Work();
  printf("locked %d\n", mlockall(MCL_CURRENT | MCL_FUTURE));
  Work();
  printf("small %d\n", StatusField("VmLck:") < 8 << 10 && StatusField("VmRSS:") < 10 << 10 ? 1 : 0);
}

void SetLimit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  Must(setrlimit(static_cast<__rlimit_resource>(resource), &limit) == 0);
}

template <int kResource>
void LimitMemory() {
  SetLimit(kResource, 48 << 20);
  Work();
  const void* const block = mmap(nullptr, 36 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("mapped %d\n", block != MAP_FAILED ? 1 : 0);
}

// The kernel counts these for the whole user, so the program shows its own part.
void LimitThreadsAndSignals() {
  SetLimit(RLIMIT_NPROC, 20);
  SetLimit(RLIMIT_SIGPENDING, 4);
  Work();
  printf("threads %ld, timers %d\n", StatusField("Threads:"),
         std::ifstream("/proc/self/timers").peek());
}

void LimitAllToNothing() {
  for (const int resource : {RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC}) SetLimit(resource, 0);
  WorkAndEnd();
}

void ExitInline() {
  Work();
  asm volatile("syscall" : : "a"(SYS_exit), "D"(7));
}

// libc flushes the output and calls the exit handlers on the last thread.
void LeaveMainThread() {
  atexit([] { puts("at exit"); });
  std::thread([] { Work(), puts("worked"); }).detach();
  pthread_exit(nullptr);
}

void EnterNamespace() {
  printf("unshare %ld\n", syscall(SYS_unshare, CLONE_NEWUSER));
  Work();
}

constexpr std::pair<std::string_view, void (*)()> kHazards[] = {
    {"sandbox", Sandbox},
    {"sandbox-of-all-threads", SandboxOfAllThreads},
    {"sandbox-through-look-up", [] { SandboxThroughLookUp(RTLD_DEFAULT); }},
    {"sandbox-through-look-up-in-libc",
     [] { SandboxThroughLookUp(dlopen("libc.so.6", RTLD_NOW)); }},
    {"print-backtrace-of-crash", PrintBacktraceOfCrash},
    {"sandbox-in-plugin", SandboxInPlugin},
    {"sandbox-in-child", SandboxInChild<fork>},
    {"sandbox-in-raw-child", SandboxInChild<ForkRaw>},
    {"crash-in-sandbox", CrashInSandbox},
    {"family-in-sandbox", FamilyInSandbox},
    {"strict-mode", [] { WorkInStrictMode(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); }},
    {"no-cycle-counter", [] { Must(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0), WorkAndEnd(); }},
    {"read-signals", ReadSignals},
    {"block-signals-raw", BlockSignalsRaw},
    {"look-at-signal-state", LookAtSignalState},
    {"handle-on-large-stack", HandleOnLargeStack},
    {"work-on-small-signal-stack", WorkOnSmallSignalStack},
    {"set-tiny-signal-stack", [] { SetSignalStack(2048), Work(); }},
    {"cancel-and-change-user", CancelAndChangeUser},
    {"lock-memory", LockMemory},
    {"limit-address-space", LimitMemory<RLIMIT_AS>},
    {"limit-data", LimitMemory<RLIMIT_DATA>},
    {"limit-threads-and-signals", LimitThreadsAndSignals},
    {"limit-all-to-nothing", LimitAllToNothing},
    {"exit-raw", [] { Work(), syscall(SYS_exit, 7); }},
    {"exit-inline", ExitInline},
    {"leave-main-thread", LeaveMainThread},
    {"enter-namespace", EnterNamespace},
};

}  // namespace

int main(int argc, char** argv) {
  for (const auto& [name, run] : kHazards) {
    if (argc == 1) puts(name.data());
    if (argc == 1 || name != argv[1]) continue;
    Say("ready\n");
    char line[2];
    Must(read(STDIN_FILENO, line, sizeof line) >= 0);
    run();
    return 0;
  }
  return argc == 1 ? 0 : 2;
}
