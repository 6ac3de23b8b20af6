// Reads lines of the form "COMMAND NUMBER", and answers each with a number.
#include <dlfcn.h>
#include <execinfo.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/programs/cpu_time.hpp"

bool CallKeepsRegisters(uint64_t seed);

// In a program at a low address, a jump needs more bytes than arithmetic on constants leaves.
volatile int one = 1;

namespace shop {

struct Cart {
  long total = 0;
  [[gnu::noipa]] void Add(long price) { total += one * price; }
};

template <class Number>
[[gnu::noipa]] Number Twice(Number number) {
  return 2 * one * number;
}

[[gnu::noipa]] std::string Label(long number) { return std::string(number, 'x'); }

}  // namespace shop

namespace {

long cleanups = 0;
struct Cleanup {
  ~Cleanup() { ++cleanups; }
};

sigjmp_buf landing;
ucontext_t scheduler, coroutines[2];
std::string plugin_path;
std::atomic<bool> is_stopping;
std::atomic<long> mistakes;
std::vector<std::thread> workers;

}  // namespace

extern "C" {

#define TRACEABLE [[gnu::noipa]]

TRACEABLE long leaf(long number) { return number * 3 + 1; }
TRACEABLE long outer(long number) { return leaf(number) + leaf(number + 1); }
TRACEABLE long tail(long number) { return leaf(number + one); }
TRACEABLE long pong(long left);
TRACEABLE long ping(long left) { return left == 0 ? 7 : pong(left - 1); }
TRACEABLE long pong(long left) { return left == 0 ? 7 : ping(left - 1); }
TRACEABLE int describe(int count, double weight, const char* name, unsigned char flags,
                       bool is_new) {
  return count * static_cast<int>(weight) + (name != nullptr ? 1 : 0) + flags + (is_new ? 1 : 0);
}

// Each calls its argument from a frame of its own.
TRACEABLE long inner_frame(long (*body)()) {
  const Cleanup cleanup;
  return body() + 1;
}
TRACEABLE long plain_frame(long (*body)()) { return inner_frame(body) + 1; }
TRACEABLE void* thread_frame(void* body) {
  return reinterpret_cast<void*>(plain_frame(reinterpret_cast<long (*)()>(body)) + 1);
}

TRACEABLE long catcher(long (*body)()) {
  try {
    return plain_frame(body);
  } catch (const std::runtime_error&) {
    return -1;
  }
}

TRACEABLE long jump_target(long (*body)()) {
  return sigsetjmp(landing, 1) != 0 ? -1 : plain_frame(body);
}

TRACEABLE long yield(long number) {
  swapcontext(&coroutines[number], &scheduler);
  return number + 1;
}
TRACEABLE long resume(long number) {
  swapcontext(&scheduler, &coroutines[number]);
  return 1;
}

TRACEABLE void* open_plugin(const char* path) { return dlopen(path, RTLD_NOW); }

// A typical small function: it saves a register, and calls nothing.
TRACEABLE long mix(long state, long number) {
#ifdef __x86_64__
  asm("" ::: "rbx", "rbp");
#else
  asm("" ::: "x19", "x20");
#endif
  return (state ^ number) * 0x9e3779b1 + (state >> 7);
}

}  // extern "C"

namespace {

long Throw() { throw std::runtime_error("thrown"); }

long Rethrow() {
  try {
    return Throw();
  } catch (...) {
    std::rethrow_exception(std::current_exception());
  }
}

long Jump() { siglongjmp(landing, 1); }

long JumpFromHandler() {
  static char memory[1 << 16];
  const stack_t alternate{memory, 0, sizeof memory};
  sigaltstack(&alternate, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) { plain_frame(Jump); };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  return raise(SIGUSR1);
}

long Switch(long rounds) {
  char stacks[2][1 << 16];  // Within this thread's own, which is the harder case.
  static long total;
  total = 0;
  for (int number = 0; number < 2; ++number) {
    getcontext(&coroutines[number]);
    coroutines[number].uc_stack = {stacks[number], 0, sizeof stacks[number]};
    coroutines[number].uc_link = &scheduler;
    void (*const body)(int, int) = [](int own, int count) {
      while (count-- > 0) total += yield(own);
    };
    makecontext(&coroutines[number], reinterpret_cast<void (*)()>(body), 2, number, rounds);
  }
  for (long turn = 0; turn < 2 * (rounds + 1); ++turn) resume(turn % 2);
  return total;
}

long EndThread(bool by_cancelling) {
  // A static libgcc aborts in the shared one's forced unwinding unless it has unwound before.
  _Unwind_Backtrace([](auto, auto) { return _URC_END_OF_STACK; }, nullptr);
  long (*const exit)() = []() -> long { pthread_exit(nullptr); };
  long (*const cancel)() = []() -> long { return pthread_cancel(pthread_self()) + pause(); };
  pthread_t thread;
  pthread_create(&thread, nullptr, thread_frame,
                 reinterpret_cast<void*>(by_cancelling ? cancel : exit));
  return pthread_join(thread, nullptr);
}

long Fork() {
  const pid_t parent = getpid();
  const long child = plain_frame([]() -> long { return fork(); }) - 2;
  if (getpid() != parent) _exit(static_cast<int>(leaf(2)));
  int status = 0;
  waitpid(static_cast<pid_t>(child), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// A sum of the return addresses that lie in this program, apart from where it is loaded.
long Backtrace() {
  void* frames[64];
  Dl_info own{}, found{};
  dladdr(&landing, &own);
  long sum = 0;
  for (int count = backtrace(frames, 64); count-- > 0;) {
    if (dladdr(frames[count], &found) == 0 || found.dli_fbase != own.dli_fbase) continue;
    sum += static_cast<char*>(frames[count]) - static_cast<char*>(own.dli_fbase);
  }
  return sum;
}

long Spin() {
  programs::SpinFor(1'000'000);
  return 0;
}

long UsePlugin() {
  void* const plugin = open_plugin(plugin_path.c_str());
  const long result = reinterpret_cast<long (*)(long)>(dlsym(plugin, "plugin_work"))(2);
  dlclose(plugin);
  return result;
}

// Threads that check their own results, and one whose wait must never be interrupted.
long StartWorkers() {
  is_stopping = false;
  const auto repeat = [](bool (*is_right)()) {
    workers.emplace_back([is_right] {
      while (!is_stopping) mistakes += is_right() ? 0 : 1;
    });
  };
  repeat([] { return outer(1) == 11 && tail(1) == 7 && CallKeepsRegisters(1); });
  repeat([] { return catcher(Throw) == -1 && UsePlugin() == 7; });
  repeat([] { return poll(nullptr, 0, 50) == 0; });
  return 0;
}

long StopWorkers() {
  is_stopping = true;
  for (std::thread& worker : workers) worker.join();
  workers.clear();
  return mistakes;
}

// The block is small enough for malloc to take it from the heap, and is never freed.
long Allocate() {
  static void* volatile block;
  block = malloc(64 << 10);
  return block != nullptr ? 1 : 0;
}

long RunOnce(const std::string& command, long index) {
  if (command == "call") return outer(index) + tail(index);
  if (command == "describe") return describe(-5, 2.5, reinterpret_cast<char*>(0xabc000), 200, true);
  if (command == "registers") return CallKeepsRegisters(index) ? 1 : 0;
  if (command == "errno") return errno = EDOM, leaf(index), errno == EDOM ? 1 : 0;
  if (command == "throw") return catcher(Throw);
  if (command == "rethrow") return catcher(Rethrow);
  if (command == "jump") return jump_target(Jump);
  if (command == "jump-from-handler") return jump_target(JumpFromHandler);
  if (command == "exit-thread") return EndThread(false);
  if (command == "cancel-thread") return EndThread(true);
  if (command == "fork") return Fork();
  if (command == "backtrace") return plain_frame(Backtrace);
  if (command == "spin") return plain_frame(Spin);
  if (command == "wait") return plain_frame([]() -> long { return getchar(); });
  if (command == "allocate") return Allocate();
  if (command == "plugin") return UsePlugin();
  if (command == "start") return StartWorkers();
  if (command == "stop") return StopWorkers();
  if (command == "cleanups") return std::exchange(cleanups, 0);
  shop::Cart cart;
  cart.Add(shop::Twice(index) + shop::Twice(1) + static_cast<long>(shop::Label(index).size()));
  return cart.total;
}

long Run(const std::string& command, long number) {
  if (command == "switch") return Switch(number);
  if (command == "ping") return ping(number);
  long total = 0;
  if (command == "time") {
    const long start = programs::Nanos(CLOCK_THREAD_CPUTIME_ID);
    for (long index = 0; index < number; ++index) total = mix(total, index);
    return programs::Nanos(CLOCK_THREAD_CPUTIME_ID) - start;
  }
  for (long index = 0; index < number; ++index) total += RunOnce(command, index);
  return total;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  plugin_path = arguments[0];
  plugin_path.replace(plugin_path.rfind('/') + 1, std::string::npos, "libplugin.so");
  char command[32];
  for (long number = 0; scanf("%31s %ld%*c", command, &number) == 2; fflush(stdout)) {
    printf("%ld\n", Run(command, number));
  }
}
