#include "tests/programs/host/faults.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdlib>

namespace {

struct sigaction earlier;
sigjmp_buf recovery;
char* guarded;

void Say() {
  if (write(STDOUT_FILENO, "handled\n", 8) != 8) _exit(1);
}

void Handle(void (*handler)(int, siginfo_t*, void*), int flags = 0) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigaction(SIGSEGV, &action, &earlier);
}

void Reraise(int number, siginfo_t* /*info*/, void* /*context*/) {
  Say();
  signal(number, SIG_DFL);
  raise(number);
}

void Exit(int /*number*/, siginfo_t* /*info*/, void* /*context*/) {
  Say();
  _exit(42);
}

void Chain(int number, siginfo_t* info, void* context) {
  Say();
  if (earlier.sa_handler != SIG_DFL) return earlier.sa_sigaction(number, info, context);
  signal(number, SIG_DFL);
}

}  // namespace

extern "C" [[gnu::noipa]] void Crash(volatile char* address) { *address = 1; }

extern "C" [[gnu::noipa]] int Overflow(int depth) {
  volatile char room[256] = {};
  return depth < 0 ? 0 : Overflow(depth + 1) + room[depth % 256];
}

std::string ObeyFaultCommand(const std::string& word) {
  if (word == "crash") {
    Crash(reinterpret_cast<char*>(0x1234));
  } else if (word == "abort") {
    abort();
  } else if (word == "overflow") {
    Overflow(0);
  } else if (word == "overflow-thread") {
    pthread_t thread;
    pthread_create(
        &thread, nullptr,
        [](void*) -> void* {
          Overflow(0);
          return nullptr;
        },
        nullptr);
    pthread_join(thread, nullptr);
  } else if (word == "handle-reraise") {
    Handle(Reraise, SA_NODEFER);
  } else if (word == "handle-exit") {
    Handle(Exit);
  } else if (word == "handle-chain") {
    Handle(Chain);
  } else if (word == "mend-faults") {
    guarded = static_cast<char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    Handle([](int, siginfo_t*, void*) { mprotect(guarded, 1, PROT_WRITE); });
    for (int count = 0; count < 100; ++count) {
      mprotect(guarded, 1, PROT_NONE);
      Crash(guarded);
    }
  } else if (word == "jump-from-faults") {
    Handle([](int, siginfo_t*, void*) { siglongjmp(recovery, 1); });
    static int crashes = 0;
    sigsetjmp(recovery, 1);
    if (++crashes <= 100) Crash(nullptr);
  } else if (word == "count-handlers") {
    int count = 0;
    for (int number = 1; number < SIGSYS; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      count += action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN ? 1 : 0;
    }
    return std::to_string(count);
  } else {
    exit(2);
  }
  return "ok";
}
