// Stands in front of libc's pthread_create where the library is preloaded or linked.
#include <pthread.h>
#include <tailfin/tailfin.h>

#include <cstdlib>

#include "agent/core/next_function.hpp"
#include "agent/core/sampler.hpp"
#include "agent/core/stream.hpp"

[[gnu::weak]] void InitThreadSanitizer() asm("__tsan_init");

namespace tailfin::agent {
namespace {

struct Launch {
  void* (*routine)(void*);
  void* argument;
};

// It ends in a tail call, and so leaves no frame on the thread's stack.
void* StartThread(void* boxed) {
  const Launch launch = *static_cast<Launch*>(boxed);
  free(boxed);
  SampleThisThread();
  return launch.routine(launch.argument);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" TAILFIN_API int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                          void* (*routine)(void*), void* argument) noexcept {
  static constinit NextFunction<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)>
      next{"pthread_create"};
  const auto create = next.get();
  // ThreadSanitizer may be the caller, and then not even `free` works before its routine has run.
  const bool wraps = Stream::Live() != nullptr && InitThreadSanitizer == nullptr;
  auto* launch = wraps ? static_cast<Launch*>(malloc(sizeof(Launch))) : nullptr;
  if (launch == nullptr) return create(thread, attributes, routine, argument);
  *launch = {routine, argument};
  const int error = create(thread, attributes, StartThread, launch);
  if (error != 0) free(launch);
  return error;
}

}  // namespace tailfin::agent
