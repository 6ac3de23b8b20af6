// Uses CPU time in the ways that samplers find hard. It takes commands from its arguments, or else
// from its input, and answers each with the milliseconds that getrusage has counted so far for the
// process and its children.
//
// A command is "SHAPE COUNT MICROSECONDS". The threads that work on it are named SHAPE, and each
// function that they work in has SHAPE in its name.
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "tests/programs/cpu_time.hpp"

namespace {

// The main thread sets these before it starts or wakes the threads that read them.
int task_count = 0;
int64_t task_nanos = 0;

sem_t pool_tasks, pool_results;
bool has_pool = false;

void* Serve(void* /*nothing*/);

void RunThreads(int threads, void* (*work)(void*)) {
  std::array<pthread_t, 4> ids{};
  for (int index = 0; index < threads; ++index) pthread_create(&ids[index], nullptr, work, nullptr);
  for (int index = 0; index < threads; ++index) pthread_join(ids[index], nullptr);
}

// The other threads may be older than an attach.
void StartPool() {
  if (has_pool) return;
  has_pool = true;
  sem_init(&pool_tasks, 0, 0);
  sem_init(&pool_results, 0, 0);
  for (int index = 0; index < 8; ++index) {
    pthread_t id{};
    pthread_create(&id, nullptr, Serve, nullptr);
    pthread_setname_np(id, "Pooled");
  }
}

}  // namespace

// The empty statements keep the compiler from ending these functions in a jump.
#define SHAPE extern "C" [[gnu::noipa]]

SHAPE void* WorkShort(void* nothing) {
  programs::SpinFor(task_nanos);
  return nothing;
}

SHAPE void RunShort() {
  for (int done = 0; done < task_count; done += 2) RunThreads(2, WorkShort);
  asm volatile("");
}

SHAPE void WorkPooled() {
  while (sem_wait(&pool_tasks) == 0) {
    programs::SpinFor(task_nanos);
    sem_post(&pool_results);
  }
}

SHAPE void RunPooled() {
  StartPool();
  for (int task = 0; task < task_count; ++task) sem_post(&pool_tasks);
  for (int task = 0; task < task_count; ++task) sem_wait(&pool_results);
}

SHAPE void* WorkBlocked(void* nothing) {
  programs::SpinFor(task_nanos);
  return nothing;
}

// Each thread is born with every signal blocked.
SHAPE void RunBlocked() {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  for (int done = 0; done < task_count; ++done) RunThreads(1, WorkBlocked);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

SHAPE void* WorkBursty(void* nothing) {
  for (int done = 0; done < task_count; done += 3) {
    programs::SpinFor(task_nanos);
    usleep(static_cast<useconds_t>(task_nanos / 1000));
  }
  return nothing;
}

SHAPE void RunBursty() {
  RunThreads(3, WorkBursty);
  asm volatile("");
}

SHAPE void* WorkKernel(void* nothing) {
  static std::array<char, 1 << 20> room;
  const int zeros = open("/dev/zero", O_RDONLY);
  programs::RepeatFor(task_nanos, [&] {
    if (read(zeros, room.data(), room.size()) < 0) std::abort();
  });
  close(zeros);
  return nothing;
}

SHAPE void RunKernel() {
  for (int done = 0; done < task_count; ++done) RunThreads(1, WorkKernel);
  asm volatile("");
}

SHAPE void RunForks() {
  for (int done = 0; done < task_count; ++done) {
    const pid_t child = fork();
    if (child == 0) {
      programs::SpinFor(task_nanos);
      _exit(0);
    }
    waitpid(child, nullptr, 0);
  }
}

SHAPE void RunPlain() { programs::SpinFor(task_count * task_nanos); }

namespace {

void* Serve(void* nothing) {
  WorkPooled();
  return nothing;
}

double CountedMillis() {
  double millis = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    millis += static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
              static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3;
  }
  return millis;
}

void Perform(const char* line) {
  const std::string_view word(line, strcspn(line, " \n"));
  char* end = nullptr;
  task_count = static_cast<int>(strtol(line + word.size(), &end, 10));
  task_nanos = strtol(end, nullptr, 10) * 1000;
  using Shape = std::pair<const char*, void (*)()>;
  for (const auto& [name, run] :
       {Shape{"Short", RunShort}, Shape{"Pooled", RunPooled}, Shape{"Blocked", RunBlocked},
        Shape{"Bursty", RunBursty}, Shape{"Kernel", RunKernel}, Shape{"Forks", RunForks},
        Shape{"Plain", RunPlain}}) {
    if (word != name) continue;
    prctl(PR_SET_NAME, name);
    run();
  }
  printf("%.3f\n", CountedMillis());
  fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) Perform(argv[index]);
  for (char line[256]; argc == 1 && fgets(line, sizeof line, stdin) != nullptr;) Perform(line);
}
