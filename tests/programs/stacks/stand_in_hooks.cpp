// Hooks that stay on a thread's stack, as the agent's may. Neither makes a tail call.
#include <dlfcn.h>
#include <pthread.h>

namespace {

void* (*start_function)(void*);

void* StartThread(void* argument) {
  void* volatile result = start_function(argument);
  return result;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*function)(void*), void* argument) noexcept {
  start_function = function;
  const auto next = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return next(thread, attributes, StartThread, argument);
}

extern "C" long syscall(long call, long first, long second, long third) {
  const auto next = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  const volatile long result = next(call, first, second, third);
  return result;
}
