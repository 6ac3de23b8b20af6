// Uses CPU time in known places. It takes commands from its arguments, or else from its input, and
// answers each with the milliseconds that the kernel has counted for it and its children meanwhile.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <string_view>

#include "tests/programs/cpu_time.hpp"

// The tests look for these names.
extern "C" {

[[gnu::noinline]] void Spend(int milliseconds) {
  programs::SpinFor(milliseconds * int64_t{1'000'000});
}

[[gnu::noinline]] void SpendElsewhere(int milliseconds) {
  Spend(milliseconds);
  asm volatile("");
}

[[gnu::noinline]] void Descend(int depth, int milliseconds) {  // NOLINT(misc-no-recursion)
  char room[200];
  asm volatile("" : : "r"(room) : "memory");
  depth > 1 ? Descend(depth - 1, milliseconds) : Spend(milliseconds);
  asm volatile("" : : "r"(room) : "memory");
}

[[gnu::noinline]] void Crash() {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  volatile int* volatile nowhere = nullptr;
  *nowhere = 1;  // NOLINT(clang-analyzer-core.NullDereference)
}

}  // extern "C"

namespace {

double CountedMillis() {
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  const auto millis = [](timeval time) {
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_usec) / 1e3;
  };
  return static_cast<double>(programs::Nanos(CLOCK_PROCESS_CPUTIME_ID)) / 1e6 +
         millis(children.ru_utime) + millis(children.ru_stime);
}

void Filter(uint32_t call, uint32_t action) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, action),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
    std::abort();
  }
}

// Each is born with every signal blocked.
void SpendInThreads(int count, int milliseconds) {
  sigset_t all, before;
  sigfillset(&all);
  const auto run = [](void* time) -> void* {
    SpendElsewhere(*static_cast<int*>(time));
    return nullptr;
  };
  for (int index = 0; index < count; ++index) {
    pthread_t thread{};
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_create(&thread, nullptr, run, &milliseconds);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_join(thread, nullptr);
  }
}

template <class Work>
void InChildren(int count, const Work& work) {
  for (int index = 0; index < count; ++index) {
    const pid_t child = fork();
    if (child == 0) {
      work();
      _exit(0);
    }
    waitpid(child, nullptr, 0);
  }
}

void* Serve(void* /*nothing*/);

void Perform(const char* line) {  // NOLINT(misc-no-recursion)
  const double before = CountedMillis();
  const std::string_view word(line, strcspn(line, " "));
  const char* const rest = line + word.size() + (line[word.size()] != '\0' ? 1 : 0);
  char* end = nullptr;
  const auto first = static_cast<int>(strtol(rest, &end, 10));
  const auto second = static_cast<int>(strtol(end, nullptr, 10));
  pthread_t heir{};
  if (word == "spend") Spend(first);
  if (word == "descend") Descend(first, second);
  if (word == "threads") SpendInThreads(first, second);
  if (word == "forks") InChildren(first, [&] { SpendElsewhere(second); });
  if (word == "crash") Crash();
  if (word == "crash-in-fork") InChildren(1, Crash);
  if (word == "sandbox") Filter(SYS_timer_create, SECCOMP_RET_KILL_PROCESS);
  if (word == "exec") execl(rest, rest, "serve", nullptr);
  if (word == "leave") pthread_create(&heir, nullptr, Serve, nullptr);
  printf("%.1f\n", CountedMillis() - before);
  fflush(stdout);
  if (word == "leave") pthread_exit(nullptr);
  if (word == "serve") Serve(nullptr);
}

void* Serve(void* /*nothing*/) {  // NOLINT(misc-no-recursion)
  for (char line[4096]; fgets(line, sizeof line, stdin) != nullptr;) {
    line[strcspn(line, "\n")] = '\0';
    Perform(line);
  }
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2 && std::string_view(argv[1]) == "--deny-perf") {
    Filter(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM);
    return execvp(argv[2], argv + 2);
  }
  for (int index = 1; index < argc; ++index) Perform(argv[index]);
  if (argc == 1) Serve(nullptr);
}
