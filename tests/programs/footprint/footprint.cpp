// A program whose own address space is the same in every run. It obeys one command a line, a word
// and a number, and answers with a number. With LINKED it also emits events.
#include <linux/capability.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#ifdef LINKED
#include <tailfin/tailfin.hpp>

struct Tick {
  std::int64_t number;
};
TAILFIN_EVENT(Tick, "app.Tick", number);
#endif

extern "C" int capget(void* header, void* data);
extern "C" int capset(void* header, const void* data);

extern "C" [[gnu::noipa]] void* TracedAllocation(size_t size) { return malloc(size); }

namespace {

sem_t has_worked;
volatile sig_atomic_t is_child = 0, forks = 0, failures = 0;

void Emit([[maybe_unused]] int64_t number) {
#ifdef LINKED
  tailfin::emit(Tick{number});
#endif
}

int64_t Spin(int64_t milliseconds) {
  const auto used = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
  };
  Emit(0);
  for (const int64_t end = used() + milliseconds * 1000; used() < end;) {
  }
  return milliseconds;
}

// They stay, and never call malloc, which would give them arenas.
int64_t StartThreads(int64_t count) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 10);
  const auto run = [](void* milliseconds) -> void* {
    Spin(reinterpret_cast<int64_t>(milliseconds));
    sem_post(&has_worked);
    for (;;) pause();
  };
  // A few are busy for long enough to be sampled.
  for (int64_t index = 0; index < count; ++index) {
    pthread_t thread;
    const int64_t milliseconds = index < 200 && index % 10 == 0 ? 15 : 0;
    if (pthread_create(&thread, &attributes, run, reinterpret_cast<void*>(milliseconds)) != 0) {
      return index;
    }
    while (sem_wait(&has_worked) != 0) {
    }
  }
  return count;
}

int64_t Allocate(int64_t count) {
  for (int64_t index = 0; index < count; ++index) free(TracedAllocation(4096));
  return count;
}

int64_t SetCapabilities(int64_t count) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct data[2];
  for (int64_t index = 0; index < count; ++index) {
    if (capget(&header, data) != 0 || capset(&header, data) != 0) return index;
    Emit(index);
  }
  return count;
}

// Each child forks the next. The last one goes on reading commands, and answers with its pid.
int64_t Descend(int64_t generations) {
  for (int64_t generation = 0; generation < generations; ++generation) {
    Emit(generation);
    if (fork() != 0) {
      int status = 0;
      while (wait(&status) < 0) {
      }
      _exit(status != 0 ? 1 : 0);
    }
  }
  Emit(generations);
  return getpid();
}

// Each child returns from the handler into whatever it interrupted. Gives how many came to grief.
int64_t ForkInHandler(int64_t count) {
  signal(SIGALRM, [](int /*signal*/) {
    int status = 0;
    if (const pid_t child = fork(); child == 0) {
      is_child = 1;
    } else if (waitpid(child, &status, 0) != child || status != 0) {
      failures = failures + 1;
    }
    forks = forks + 1;
  });
  for (int64_t number = 0; forks < count;) {
    const sig_atomic_t before = forks;
    const itimerval soon{{}, {0, 100}};
    setitimer(ITIMER_REAL, &soon, nullptr);
    while (forks == before) Emit(++number);
    if (is_child == 0) continue;
    Emit(number);
    _exit(0);
  }
  return failures;
}

int64_t HeapInUse(int64_t /*nothing*/) {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace

int main() {
  constexpr struct {
    const char* word;
    int64_t (*run)(int64_t);
  } kCommands[] = {{"spin", Spin},         {"threads", StartThreads},
                   {"allocate", Allocate}, {"capset", SetCapabilities},
                   {"descend", Descend},   {"fork-in-handler", ForkInHandler},
                   {"heap", HeapInUse}};
  sem_init(&has_worked, 0, 0);
  char word[32];
  for (long number = 0; scanf("%31s %ld", word, &number) == 2; fflush(stdout)) {
    for (const auto& command : kCommands) {
      if (strcmp(command.word, word) == 0) printf("%ld\n", command.run(number));
    }
  }
  _exit(0);
}
