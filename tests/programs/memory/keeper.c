// A plug-in that keeps memory from its first moment, and waits for locks in every timed way.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <threads.h>
#include <time.h>

void* volatile kept_block;

__attribute__((constructor)) void keep_at_load(void) { kept_block = malloc(1 << 20); }

void keep_at_once(void) { kept_block = malloc(2 << 20); }

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static mtx_t c_mutex;

static const struct timespec* soon(clockid_t clock) {
  static struct timespec deadline;
  clock_gettime(clock, &deadline);
  deadline.tv_nsec += 50000000;
  deadline.tv_sec += deadline.tv_nsec / 1000000000;
  deadline.tv_nsec %= 1000000000;
  return &deadline;
}

static void* time_out(void* failures) {
  const clockid_t wall = CLOCK_REALTIME, steady = CLOCK_MONOTONIC;
  *(int*)failures += pthread_mutex_timedlock(&mutex, soon(wall)) != ETIMEDOUT;
  *(int*)failures += pthread_mutex_clocklock(&mutex, steady, soon(steady)) != ETIMEDOUT;
  *(int*)failures += pthread_rwlock_timedrdlock(&rwlock, soon(wall)) != ETIMEDOUT;
  *(int*)failures += pthread_rwlock_timedwrlock(&rwlock, soon(wall)) != ETIMEDOUT;
  *(int*)failures += pthread_rwlock_clockrdlock(&rwlock, steady, soon(steady)) != ETIMEDOUT;
  *(int*)failures += pthread_rwlock_clockwrlock(&rwlock, steady, soon(steady)) != ETIMEDOUT;
  *(int*)failures += mtx_timedlock(&c_mutex, soon(wall)) != thrd_timedout;
  return NULL;
}

// Gives the number of calls whose result was not the right one.
int wait_for_locks(void) {
  // A free lock is refused for a wrong timeout, and else had without a wait.
  const struct timespec wrong = {0, -1};
  int failures = pthread_rwlock_timedwrlock(&rwlock, &wrong) != EINVAL;
  failures += pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, soon(CLOCK_BOOTTIME)) != EINVAL;
  failures += pthread_rwlock_timedwrlock(&rwlock, soon(CLOCK_REALTIME)) != 0;
  failures += pthread_mutex_timedlock(&mutex, soon(CLOCK_REALTIME)) != 0;
  failures += mtx_init(&c_mutex, mtx_timed) != thrd_success || mtx_lock(&c_mutex) != thrd_success;
  pthread_t thread;
  pthread_create(&thread, NULL, time_out, &failures);
  pthread_join(thread, NULL);
  return failures;
}
