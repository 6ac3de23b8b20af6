// Loads the keeper on request, and uses it with no pause: a command a line, and an answer to each.
#include <dlfcn.h>
#include <nss.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LINKS_ALLOCATOR
void* je_malloc(size_t size) { return malloc(size); }
#endif

// Only this program's RUNPATH leads to it, and dlopen uses that only for this program's own calls.
static const char* const kKeeper = "libnss_keeper.so.2";

static void* volatile kept;

static void* idle(void* unused) { return unused; }

// A name that only has "realloc" in it.
static void test_realloc_growth(void) { kept = malloc(3 << 20); }

static void* xmalloc(size_t size) { return malloc(size); }

static void use_wrapper(void) { kept = xmalloc(4 << 20); }

// The agent's keys then come after the first 32, for which glibc allocates in each thread.
static void take_keys(void) {
  for (int count = 0; count < 40; ++count) pthread_key_create(&(pthread_key_t){0}, NULL);
}

static void start_threads(void) {
  for (int count = 0; count < 100; ++count) {
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
  }
}

static const char* use_keeper(void* keeper) {
  if (keeper == NULL) return dlerror();
  ((void (*)(void))dlsym(keeper, "keep_at_once"))();
  return ((int (*)(void))dlsym(keeper, "wait_for_locks"))() == 0 ? "ok" : "a lock went wrong";
}

int main(void) {
  void (*const volatile early_free)(void*) = free;
  take_keys();
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
    const char* answer = "ok";
    if (strcmp(line, "open\n") == 0) {
      answer = use_keeper(dlopen(kKeeper, RTLD_LAZY));
    } else if (strcmp(line, "deep\n") == 0) {
      answer = use_keeper(dlopen(kKeeper, RTLD_LAZY | RTLD_DEEPBIND));
    } else if (strcmp(line, "libc\n") == 0) {
      __nss_configure_lookup("passwd", "keeper");
      getpwnam("nobody");
    } else if (strcmp(line, "sites\n") == 0) {
      test_realloc_growth();
      use_wrapper();
    } else if (strcmp(line, "threads\n") == 0) {
      start_threads();
    } else if (strcmp(line, "early\n") == 0) {
      for (int count = 0; count < 4; ++count) early_free(malloc(64 << 10));
    }
    puts(answer);
  }
  return 0;
}
