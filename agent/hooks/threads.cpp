// Tells the agent of each thread as it starts, and of a main thread that leaves.
#include <pthread.h>
#include <threads.h>

#include <new>

#include "agent/core/thread_end.hpp"
#include "agent/crash/fault_area.hpp"
#include "agent/levels/level.hpp"
#include "agent/levels/thread_life.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/reserved_signal.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/sampling/sampler.hpp"

namespace tailfin::agent {
namespace {

constinit NextFunction<int(thrd_t*, thrd_start_t, void*)> next_thrd_create{"thrd_create"};
constinit NextFunction<void(void*)> next_pthread_exit{"pthread_exit"};

template <class Result>
struct Launch {
  // It ends in a tail call, and so leaves no frame on the thread's stack.
  static Result Run(void* boxed) {
    const Launch launch = *static_cast<Launch*>(boxed);
    delete static_cast<Launch*>(boxed);
    OnThreadStart();
    return launch.routine(launch.argument);
  }

  Result (*routine)(void*);
  void* argument;
};

bool FollowsThreads() { return CurrentLevel() != wire::Level::kOutside && !MustAvoidSystemCalls(); }

// `create` gives 0 for success.
template <class Result, class Create>
int CreateThread(Result (*routine)(void*), void* argument, const Create& create) {
  auto* const launch = new (std::nothrow) Launch<Result>{routine, argument};
  if (launch == nullptr) return create(routine, argument);
  const bool takes_signal = HasOnlyEverHadOneThread() || HeldSignal() == kCancelSignal;
  if (takes_signal) KeepSampleSignal();
  const int error = create(Launch<Result>::Run, launch);
  const ErrnoKept errno_kept;
  if (takes_signal) KeepSampleSignal();
  if (error != 0) delete launch;
  return error;
}

}  // namespace

extern "C" int tailfin_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                      void* (*routine)(void*), void* argument) {
  if (!FollowsThreads()) return next_pthread_create(thread, attributes, routine, argument);
  return CreateThread(routine, argument, [&](void* (*start)(void*), void* value) {
    return next_pthread_create(thread, attributes, start, value);
  });
}
TAILFIN_HOOK(pthread_create, kAlways);

extern "C" int tailfin_thrd_create(thrd_t* thread, thrd_start_t routine, void* argument) {
  static_assert(thrd_success == 0);
  if (!FollowsThreads()) return next_thrd_create(thread, routine, argument);
  return CreateThread(routine, argument, [&](thrd_start_t start, void* value) {
    return next_thrd_create(thread, start, value);
  });
}
TAILFIN_HOOK(thrd_create, kAlways);

// After an attach the main thread may be one that the agent has never run on.
extern "C" void tailfin_pthread_exit(void* result) {
  if (CurrentLevel() != wire::Level::kOutside) AskForThreadEnd(Context::kThread);
  next_pthread_exit(result);
}
TAILFIN_HOOK(pthread_exit, kAlways);

}  // namespace tailfin::agent
