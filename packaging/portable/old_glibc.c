// Stands in for what Tailfin and its static libraries use, and an old glibc lacks.
//
// The linker sends each use of NAME to __wrap_NAME here. __real_NAME is then glibc's own, and is
// null where there is none. cmake/Portable.cmake takes the names from this file.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): glibc's switch.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names.

// Defines the function that takes NAME's place. The block that follows is the way without NAME.
#define STAND_IN(Result, name, parameters, arguments)                                  \
  __attribute__((weak, visibility("default"))) Result __real_##name parameters;        \
  static Result Without_##name parameters;                                             \
  Result __wrap_##name parameters {                                                    \
    return __real_##name != NULL ? __real_##name arguments : Without_##name arguments; \
  }                                                                                    \
  static Result Without_##name parameters

// libstdc++ then always takes the way that is safe with threads.
char __wrap___libc_single_threaded = 0;

STAND_IN(pid_t, gettid, (void), ()) { return (pid_t)syscall(SYS_gettid); }

STAND_IN(int, tgkill, (pid_t pid, pid_t thread, int signal), (pid, thread, signal)) {
  return (int)syscall(SYS_tgkill, pid, thread, signal);
}

STAND_IN(int, memfd_create, (const char* name, unsigned flags), (name, flags)) {
  return (int)syscall(SYS_memfd_create, name, flags);
}

STAND_IN(int, mlock2, (const void* start, size_t size, unsigned flags), (start, size, flags)) {
  return (int)syscall(SYS_mlock2, start, size, flags);
}

STAND_IN(ssize_t, getdents64, (int folder, void* room, size_t size), (folder, room, size)) {
  return syscall(SYS_getdents64, folder, room, size);
}

STAND_IN(int, statx, (int folder, const char* path, int flags, unsigned mask, struct statx* status),
         (folder, path, flags, mask, status)) {
  return (int)syscall(SYS_statx, folder, path, flags, mask, status);
}

STAND_IN(int, getentropy, (void* room, size_t size), (room, size)) {
  return syscall(SYS_getrandom, room, size, 0) == (long)size ? 0 : -1;
}

STAND_IN(uint32_t, arc4random, (void), ()) {
  uint32_t number = 0;
  if (Without_getentropy(&number, sizeof number) != 0) abort();
  return number;
}

STAND_IN(const char*, strerrordesc_np, (int error), (error)) { return strerror(error); }

STAND_IN(const char*, sigabbrev_np, (int signal), (signal)) {
  static const char* const names[] = {
      NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
      "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
      "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  return signal > 0 && signal <= SIGSYS ? names[signal] : NULL;
}

// The older waits know only the clock that can be set.
static struct timespec OnRealClock(clockid_t clock, const struct timespec* deadline) {
  const int64_t second = 1000000000, longest = 3600L * 24 * 365;
  struct timespec now, real;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &real);
  const int64_t seconds = deadline->tv_sec - now.tv_sec;
  const int64_t time = (real.tv_sec + (seconds < longest ? seconds : longest)) * second +
                       real.tv_nsec + deadline->tv_nsec - now.tv_nsec;
  return (struct timespec){time / second, time % second};
}

STAND_IN(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const struct timespec* deadline),
         (semaphore, clock, deadline)) {
  const struct timespec real = OnRealClock(clock, deadline);
  return sem_timedwait(semaphore, &real);
}

STAND_IN(int, pthread_mutex_clocklock,
         (pthread_mutex_t * mutex, clockid_t clock, const struct timespec* deadline),
         (mutex, clock, deadline)) {
  const struct timespec real = OnRealClock(clock, deadline);
  return pthread_mutex_timedlock(mutex, &real);
}

STAND_IN(int, pthread_cond_clockwait,
         (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
          const struct timespec* deadline),
         (condition, mutex, clock, deadline)) {
  const struct timespec real = OnRealClock(clock, deadline);
  return pthread_cond_timedwait(condition, mutex, &real);
}

STAND_IN(int, pthread_clockjoin_np,
         (pthread_t thread, void** result, clockid_t clock, const struct timespec* deadline),
         (thread, result, clock, deadline)) {
  const struct timespec real = OnRealClock(clock, deadline);
  return pthread_timedjoin_np(thread, result, &real);
}

// Whatever is opened after this call is closed on exec anyway.
STAND_IN(int, posix_spawn_file_actions_addclosefrom_np,
         (posix_spawn_file_actions_t * actions, int first), (actions, first)) {
  DIR* const folder = opendir("/proc/self/fd");
  if (folder == NULL) return errno;
  int error = 0;
  for (const struct dirent* entry = readdir(folder); entry != NULL && error == 0;
       entry = readdir(folder)) {
    const int descriptor = (int)strtol(entry->d_name, NULL, 10);
    if (descriptor >= first) error = posix_spawn_file_actions_addclose(actions, descriptor);
  }
  closedir(folder);
  return error;
}

// Only the daemon asks for it, and is in the root folder itself unless it runs in the foreground.
STAND_IN(int, posix_spawn_file_actions_addchdir_np,
         (posix_spawn_file_actions_t * actions, const char* path), (actions, path)) {
  (void)actions;
  (void)path;
  return ENOSYS;
}

struct Search {
  uintptr_t address;
  struct dl_find_object* found;
};

static int FindUnwindHeader(struct dl_phdr_info* module, size_t size, void* argument) {
  (void)size;
  const struct Search* const search = argument;
  int has_address = 0;
  search->found->dlfo_eh_frame = NULL;
  for (int index = 0; index < module->dlpi_phnum; ++index) {
    const ElfW(Phdr)* const segment = &module->dlpi_phdr[index];
    const uintptr_t begin = module->dlpi_addr + segment->p_vaddr;
    has_address |= segment->p_type == PT_LOAD && search->address - begin < segment->p_memsz;
    if (segment->p_type == PT_GNU_EH_FRAME) search->found->dlfo_eh_frame = (void*)begin;
  }
  return has_address;
}

// For libgcc's unwinder, which needs only the one field.
STAND_IN(int, _dl_find_object, (void* address, struct dl_find_object* found), (address, found)) {
  struct Search search = {(uintptr_t)address, found};
  return dl_iterate_phdr(FindUnwindHeader, &search) != 0 ? 0 : -1;
}

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
