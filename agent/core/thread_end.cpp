#include "agent/core/thread_end.hpp"

#include <pthread.h>

#include "agent/platform/own_work.hpp"

namespace tailfin::agent {
namespace {

pthread_key_t end_hook;
bool has_end_hook = false;

}  // namespace

void SetThreadEndHandler(void (*handler)(void* unused)) {
  has_end_hook = pthread_key_create(&end_hook, handler) == 0;
}

void AskForThreadEnd(Context context) {
  // glibc allocates for keys beyond the first 32, which a signal handler must not do.
  if (has_end_hook && (context == Context::kThread || end_hook < 32)) {
    SetOwnThreadValue(end_hook, &end_hook);
  }
}

}  // namespace tailfin::agent
