// Takes commands from its arguments or, if there are none, from its input, and answers each with a
// line. A command is a word, or a word, a colon and a number.
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>
#include <semaphore>
#include <thread>
#include <vector>

#include "tests/programs/cpu_time.hpp"
#include "tests/programs/host/faults.hpp"

namespace {

using programs::Nanos;

constexpr int64_t kMillisecond = 1'000'000;
constexpr clockid_t kOwnTime = CLOCK_THREAD_CPUTIME_ID;
std::atomic<int> own_signals{0};

}  // namespace

extern "C" [[gnu::noipa]] void Spin(int64_t milliseconds) {
  programs::SpinFor(milliseconds * kMillisecond);
}

extern "C" [[gnu::noipa]] void SpinInKernel(int64_t milliseconds) {
  static char buffer[1 << 20];
  const int zero = open("/dev/zero", O_RDONLY);
  programs::RepeatFor(milliseconds * kMillisecond, [&] {
    if (read(zero, buffer, sizeof buffer) < 0) exit(1);
  });
  close(zero);
}

extern "C" [[gnu::noipa]] void SpinBelowLargeFrames(int depth, int64_t milliseconds) {
  volatile char room[8192];
  room[0] = 0;
  depth == 0 ? Spin(milliseconds) : SpinBelowLargeFrames(depth - 1, milliseconds);
  room[1] = room[0];
}

extern "C" [[gnu::noipa]] void TouchPages(size_t count) {
  void* const pages = mmap(nullptr, count * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, count * 4096, MADV_NOHUGEPAGE);
  for (size_t page = 0; page < count; ++page) static_cast<volatile char*>(pages)[page * 4096] = 1;
}

// Gives how many waits were cut short.
extern "C" [[gnu::noipa]] int WaitInTurns(int turns) {
  const int poller = epoll_create1(0);
  const timespec pause{0, 5 * kMillisecond};
  int disturbed = 0;
  for (int turn = 0; turn < turns; ++turn) {
    Spin(1);
    epoll_event event{};
    const int64_t start = Nanos(CLOCK_MONOTONIC);
    const int result = turn % 3 == 0   ? poll(nullptr, 0, 5)
                       : turn % 3 == 1 ? epoll_wait(poller, &event, 1, 5)
                                       : nanosleep(&pause, nullptr);
    disturbed += result != 0 || Nanos(CLOCK_MONOTONIC) - start < pause.tv_nsec ? 1 : 0;
  }
  return disturbed;
}

extern "C" [[gnu::noipa]] void Idle() {
  prctl(PR_SET_NAME, "idler");
  for (;;) pause();
}

namespace {

template <class Work>
void InChild(const char* name, const Work& work) {
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_NAME, name);
    work();
    _exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) exit(1);
}

// Two workers, a double fork, and a vfork with exec.
void StartFamily() {
  for (int count = 0; count < 2; ++count) InChild("worker", [] { Spin(50); });
  int ends[2];
  if (pipe(ends) != 0) exit(1);
  InChild("middle", [] {
    if (fork() == 0) Spin(50);
  });
  close(ends[1]);
  if (char none = 0; read(ends[0], &none, 1) != 0) exit(1);
  // NOLINTNEXTLINE(bugprone-unsafe-functions): it is what is being tested.
  const pid_t child = vfork();
  if (child == 0) _exit(execl("/proc/self/exe", "host", "spin:50", nullptr));
  waitpid(child, nullptr, 0);
}

void LimitVforkChild() {
  static constexpr rlimit kTight{50 << 20, 50 << 20};
  // NOLINTNEXTLINE(bugprone-unsafe-functions): it is what is being tested.
  const pid_t child = vfork();
  if (child == 0) _exit(setrlimit(RLIMIT_AS, &kTight));
  waitpid(child, nullptr, 0);
}

// The child is made by another thread than the one that holds the lock.
void ForkUnderLoaderLock() {
  dl_iterate_phdr(
      [](dl_phdr_info*, size_t, void*) {
        std::thread([] { InChild("stranded", [] { Spin(100); }); }).join();
        return 1;
      },
      nullptr);
}

// The CPU time that a fork takes the parent.
int64_t TimeFork() {
  const int64_t start = Nanos(kOwnTime);
  InChild("child", [] {});
  return Nanos(kOwnTime) - start;
}

void DenyCall(uint32_t number) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) exit(1);
}

// An overrun meets a guard page.
stack_t GuardedStack(size_t size) {
  auto* const guard = static_cast<char*>(
      mmap(nullptr, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(guard, 4096, PROT_NONE);
  return {.ss_sp = guard + 4096, .ss_flags = 0, .ss_size = size};
}

void SpinInCoroutine(size_t stack_size) {
  ucontext_t caller;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = GuardedStack(stack_size);
  coroutine.uc_link = &caller;
  makecontext(
      &coroutine, [] { Spin(100); }, 0);
  swapcontext(&caller, &coroutine);
}

// libc starts this thread by itself, past every hook.
void SpinInUnseenThread(int milliseconds) {
  static std::binary_semaphore done{0};
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_value.sival_int = milliseconds;
  event.sigev_notify_function = [](sigval value) { Spin(value.sival_int), done.release(); };
  timer_t timer{};
  const itimerspec at_once{{}, {0, 1}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) exit(1);
  timer_settime(timer, 0, &at_once, nullptr);
  done.acquire();
}

void BlockSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

std::string Obey(const std::string& command) {
  const std::string word = command.substr(0, command.find(':'));
  const int number = word == command ? 0 : std::stoi(command.substr(word.size() + 1));
  if (word == "pid") return std::to_string(getpid());
  if (word == "cpu") return std::to_string(Nanos(CLOCK_PROCESS_CPUTIME_ID));
  if (word == "wait") return std::to_string(WaitInTurns(number));
  if (word == "fork") return std::to_string(TimeFork());
  if (word == "signals") return std::to_string(own_signals);
  if (word == "timers")
    return std::to_string(std::max<ssize_t>(
        read(open("/proc/self/timers", O_RDONLY), std::string(1, 0).data(), 1), 0));
  if (word == "spin") {
    Spin(number);
  } else if (word == "fork-under-lock") {
    ForkUnderLoaderLock();
  } else if (word == "kernel") {
    SpinInKernel(number);
  } else if (word == "deep") {
    SpinBelowLargeFrames(8, number);
  } else if (word == "coroutine") {
    SpinInCoroutine(number);
  } else if (word == "signal-stack") {
    const stack_t stack = GuardedStack(sysconf(_SC_MINSIGSTKSZ) + number);
    if (sigaltstack(&stack, nullptr) != 0) exit(1);
  } else if (word == "thread") {
    std::thread(Spin, number).join();
  } else if (word == "unseen-thread") {
    SpinInUnseenThread(number);
  } else if (word == "short-threads") {
    for (int count = 0; count < number; ++count) std::thread(Spin, 1).join();
  } else if (word == "blocking-thread") {
    std::thread([=] { BlockSignals(), Spin(number); }).join();
  } else if (word == "block") {
    BlockSignals();
  } else if (word == "idlers") {
    for (int count = 0; count < number; ++count) std::thread(Idle).detach();
  } else if (word == "change-user-often") {
    std::thread([] {
      while (seteuid(getuid()) == 0) usleep(200);
    }).detach();
  } else if (word == "limit-vfork-child") {
    LimitVforkChild();
  } else if (word == "coroutine-thread") {
    std::thread([=] {
      for (;;) SpinInCoroutine(number);
    }).detach();
  } else if (word == "touch") {
    TouchPages(number);
  } else if (word == "handle") {
    signal(number, [](int) { ++own_signals; });
  } else if (word == "raise") {
    raise(number);
  } else if (word == "close-all") {
    close_range(3, ~0U, 0);
  } else if (word == "family") {
    StartFamily();
  } else if (word == "leave-main") {
    std::thread(Spin, number).detach();
    pthread_exit(nullptr);
  } else if (word == "exit") {
    exit(number);
  } else {
    return ObeyFaultCommand(word);
  }
  return "ok";
}

}  // namespace

// After `--` comes a program to become.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the test sees it.
  for (int index = 1; index < argc; ++index) {
    const std::string command = argv[index];
    if (command == "--") return execvp(argv[index + 1], argv + index + 1);
    if (command == "deny-perf" || command == "deny-ptrace") {
      DenyCall(command == "deny-perf" ? SYS_perf_event_open : SYS_ptrace);
    } else {
      std::cout << Obey(command) << std::endl;
    }
  }
  for (std::string line; argc == 1 && std::getline(std::cin, line);)
    std::cout << Obey(line) << std::endl;
}
