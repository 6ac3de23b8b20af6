// A correct program for the cases that test a tool or a way of building. It waits at the gate, and
// then works in two threads and in a forked child. Its output does not depend on its speed.
//
// Usage: workload [alone|queue|crash]
//   alone  Start no thread and no child.
//   queue  The same, and count the signals that can be queued.
//   crash  End with a segmentation fault.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int finished_threads;
static volatile sig_atomic_t signals_seen;

static void WaitAtGate(void) {
  FILE* gate = fopen("gate", "r");
  if (gate == NULL) return;
  (void)fgetc(gate);
  fclose(gate);
}

static long ThreadMilliseconds(void) {
  struct timespec time = {0, 0};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (time.tv_sec * 1000) + (time.tv_nsec / 1000000);
}

__attribute__((noinline)) static void Burn(long milliseconds) {
  const long end = ThreadMilliseconds() + milliseconds;
  while (ThreadMilliseconds() < end) {
    for (volatile int i = 0; i < 500000; ++i) {
    }
  }
}

static void* Work(void* result) {
  Burn(50);
  pthread_mutex_lock(&mutex);
  ++finished_threads;
  pthread_mutex_unlock(&mutex);
  return result;
}

static void RunThreads(void) {
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) {
    if (pthread_create(&threads[i], NULL, Work, NULL) != 0) abort();
  }
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  printf("threads: %d\n", finished_threads);
}

static void RunChild(void) {
  fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    Burn(40);
    _exit(7);
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) perror("waitpid");
  printf("child: %#x\n", (unsigned)status);
}

static void QueueSignals(void) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGRTMIN);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  int queued = 0;
  const union sigval value = {0};
  while (queued < 100 && sigqueue(getpid(), SIGRTMIN, value) == 0) ++queued;
  printf("queued: %d\n", queued);
}

static void CountSignal(int number) { signals_seen += number == SIGUSR1; }

int main(int count, char** words) {
  const char* const mode = count > 1 ? words[1] : "";
  WaitAtGate();
  signal(SIGUSR1, CountSignal);
  raise(SIGUSR1);
  Burn(150);
  if (strcmp(mode, "queue") == 0) {
    QueueSignals();
  } else if (strcmp(mode, "alone") != 0) {
    RunThreads();
    RunChild();
  }
  printf("signals: %d\n", (int)signals_seen);
  fflush(stdout);
  if (strcmp(mode, "crash") == 0) {
    volatile char* volatile nowhere = NULL;
    *nowhere = 1;  // NOLINT(clang-analyzer-core.NullDereference)
  }
  return 0;
}
