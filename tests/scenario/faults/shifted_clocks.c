// Preloaded, it moves the clocks of one process, as a test may not do to the machine's. The file in
// SHIFTED_CLOCKS has the nanoseconds to add to CLOCK_REALTIME and CLOCK_MONOTONIC.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*real_clock_gettime)(clockid_t, struct timespec*);
static const volatile int64_t* shifts;

__attribute__((constructor)) static void Begin(void) {
  real_clock_gettime = (int (*)(clockid_t, struct timespec*))dlsym(RTLD_NEXT, "clock_gettime");
  const char* const path = getenv("SHIFTED_CLOCKS");
  const int fd = path != NULL ? open(path, O_RDONLY) : -1;
  if (fd < 0) abort();
  shifts = mmap(NULL, 2 * sizeof *shifts, PROT_READ, MAP_SHARED, fd, 0);
  close(fd);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved.
int clock_gettime(clockid_t clock, struct timespec* time) {
  if (shifts == NULL) Begin();
  const int result = real_clock_gettime(clock, time);
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return result;
  const int64_t shifted = time->tv_sec * 1000000000 + time->tv_nsec + shifts[clock];
  time->tv_sec = shifted / 1000000000;
  time->tv_nsec = shifted % 1000000000;
  return result;
}
