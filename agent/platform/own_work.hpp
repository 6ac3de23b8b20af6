// Tells what the agent makes libc do from what the host does, on whichever thread.
#pragma once

#include <pthread.h>

#include "agent/platform/os_threads.hpp"

namespace tailfin::agent {

// It is volatile because libc's headers promise, wrongly here, that libc does not call back.
inline constinit thread_local volatile bool is_in_own_call = false;

inline bool IsOwnWork() { return is_in_own_call || IsOwnThread(); }

// For a key of the agent's. glibc calls the host's calloc for a key beyond the first 32.
inline void SetOwnThreadValue(pthread_key_t key, const void* value) {
  const bool was_in_own_call = is_in_own_call;
  is_in_own_call = true;
  pthread_setspecific(key, value);
  is_in_own_call = was_in_own_call;
}

}  // namespace tailfin::agent
