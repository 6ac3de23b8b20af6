// Allocates, leaks and waits for locks on request: a command a line, and an answer to each.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kMiB = 1 << 20, kChurn = 256 * kMiB, kKept = 1 << 16 };

// As libraries with replaceable allocators have it.
static void (*release)(void*) = free;

static long small_blocks(void) {
  long total = 0;
  for (long count = 0; total < kChurn; ++count) {
    const long size = 16 + count % 400;
    free(malloc(size));
    total += size;
  }
  return total;
}

// Sizes near the interval, where a sample's weight is furthest from both its size and the interval.
static long medium_blocks(void) {
  long total = 0;
  for (; total < kChurn; total += 4000 + 9000 + 16384 + 6000) {
    free(realloc(calloc(40, 100), 9000));
    free(aligned_alloc(64, 16384));
    void* block = NULL;
    if (posix_memalign(&block, 64, 6000) != 0) abort();
    free(block);
  }
  return total;
}

static long large_blocks(void) {
  long total = 0;
  for (; total < kChurn; total += kMiB) free(malloc(kMiB));
  volatile size_t too_much = (size_t)1 << 60;
  errno = 0;
  if (malloc(too_much) != NULL || errno != ENOMEM) abort();
  return total;
}

static void* kept[3][kKept];

static void keep_a_little(void) {
  for (int index = 0; index < kKept; ++index) kept[0][index] = malloc(200);
}

static void planted_leak(void) {
  for (int index = 0; index < kKept; ++index) kept[1][index] = malloc(1500);
}

static void free_later(void) {
  for (int index = 0; index < kKept; ++index) kept[2][index] = malloc(2000);
}

static void* free_all(void* blocks) {
  for (int index = 0; index < kKept; ++index) {
    void* const block = ((void**)blocks)[index];
    index % 2 == 0 ? free(block) : release(realloc(block, 10));
  }
  return NULL;
}

static long leak(void) {
  keep_a_little();
  planted_leak();
  free_later();
  pthread_t thread;
  pthread_create(&thread, NULL, free_all, kept[2]);
  pthread_join(thread, NULL);
  return 1500L * kKept;
}

// `_Fork` runs no handlers, so its child has the hooks without knowing that it is one.
static int free_in_child(pid_t (*start)(void)) {
  const pid_t child = start();
  if (child == 0) {
    for (int index = 0; index < kKept; ++index) free(kept[1][index]);
    _exit(7);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static pthread_mutex_t planted_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t other_mutex = PTHREAD_MUTEX_INITIALIZER;

static void* wait_for_planted(void* mutex) {
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
  return NULL;
}

static void* wait_for_other(void* mutex) {
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
  return NULL;
}

static long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Gives more than the wait can have lasted.
static long make_wait(void* (*waiter)(void*), pthread_mutex_t* mutex, long at_least) {
  const long start = microseconds();
  pthread_mutex_lock(mutex);
  pthread_t thread;
  pthread_create(&thread, NULL, waiter, mutex);
  while (__atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) != 2) usleep(100);
  usleep(at_least);
  pthread_mutex_unlock(mutex);
  pthread_join(thread, NULL);
  return microseconds() - start;
}

static void contend(void) {
  for (int count = 0; count < 100000; ++count) wait_for_other(&other_mutex);
  const long least = make_wait(wait_for_other, &other_mutex, 5000) + 20000;
  const long most = make_wait(wait_for_planted, &planted_mutex, least);
  pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  if (pthread_mutex_lock(&checked) != 0 || pthread_mutex_lock(&checked) != EDEADLK) abort();
  printf("%ld %ld %lu\n", least, most, (unsigned long)&planted_mutex);
}

static double nanoseconds_each(int locks) {
  enum { kTimes = 2000000 };
  struct timespec start, end;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  for (int count = 0; count < kTimes; ++count) {
    if (locks) {
      wait_for_other(&other_mutex);
    } else {
      free(malloc(128));
    }
  }
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / kTimes;
}

static int is_agent(const char* path) { return strstr(path, "libtailfin") != NULL; }

// Counts the words of the other modules' initialised data that lead into the agent.
static int count_hooks(struct dl_phdr_info* module, size_t size, void* count) {
  (void)size;
  for (int index = 0; index < module->dlpi_phnum && !is_agent(module->dlpi_name); ++index) {
    const ElfW(Phdr)* const segment = &module->dlpi_phdr[index];
    if (segment->p_type != PT_LOAD || (segment->p_flags & PF_W) == 0) continue;
    void** const words = (void**)((module->dlpi_addr + segment->p_vaddr) / 8 * 8);
    for (size_t word = 0; word < segment->p_filesz / 8; ++word) {
      struct dl_find_object object;
      *(int*)count +=
          _dl_find_object(words[word], &object) == 0 && is_agent(object.dlfo_link_map->l_name);
    }
  }
  return 0;
}

static void* allocate_for_ever(void* unused) {
  for (void* blocks[64] = {NULL};;) {
    for (int index = 0; index < 64; ++index) {
      pthread_mutex_lock(&other_mutex);
      blocks[index] = realloc(blocks[index], 100 + random() % 2000);
      pthread_mutex_unlock(&other_mutex);
      free(strdup("text"));
    }
    usleep(100);
  }
  return unused;
}

static void* reload_for_ever(void* path) {
  for (;; usleep(100)) dlclose(dlopen(path, random() % 2 == 0 ? RTLD_NOW : RTLD_LAZY));
  return NULL;
}

int main(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  void* plugin = NULL;
  for (char line[4096]; fgets(line, sizeof line, stdin) != NULL;) {
    line[strcspn(line, "\n")] = '\0';
    if (strcmp(line, "churn") == 0) {
      printf("%ld %ld %ld\n", small_blocks(), medium_blocks(), large_blocks());
    } else if (strcmp(line, "leak") == 0) {
      printf("%ld\n", leak());
    } else if (strcmp(line, "fork") == 0) {
      printf("%d %d\n", free_in_child(fork), free_in_child(_Fork));
    } else if (strcmp(line, "contend") == 0) {
      contend();
    } else if (strncmp(line, "time ", 5) == 0) {
      printf("%f\n", nanoseconds_each(strcmp(line, "time lock") == 0));
    } else if (strcmp(line, "hooks") == 0) {
      int count = 0;
      dl_iterate_phdr(count_hooks, &count);
      printf("%d\n", count);
    } else if (strncmp(line, "open ", 5) == 0 || strncmp(line, "deep ", 5) == 0) {
      plugin = dlopen(line + 5, RTLD_LAZY | (line[0] == 'd' ? RTLD_DEEPBIND : 0));
      puts(plugin != NULL ? "ok" : dlerror());
    } else if (strncmp(line, "bustle ", 7) == 0) {
      pthread_t thread;
      pthread_create(&thread, NULL, allocate_for_ever, NULL);
      pthread_create(&thread, NULL, allocate_for_ever, NULL);
      pthread_create(&thread, NULL, reload_for_ever, strdup(line + 7));
      puts("ok");
    } else if (strcmp(line, "plugin") == 0) {
      ((void (*)(void))dlsym(plugin, "plugin_work"))();
      puts("ok");
    }
  }
  return 0;
}
