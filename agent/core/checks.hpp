// Assertions and test points for the write path. They exist only in a checked build: one with a
// sanitizer, or the writer's unit tests. In the library that ships they compile to nothing, so they
// can neither slow a host down nor abort it.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

namespace tailfin::agent {

#if defined(TAILFIN_CHECKED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsChecked = true;
#else
constexpr bool kIsChecked = false;
#endif

// The steps of publication, in their usual order. A thread may be stopped, interrupted or killed
// after any of them, and the daemon may advance the epoch there.
enum class Step {
  kHeldLane,    // No other write of this thread can take the lane.
  kMarkedBusy,  // The daemon can see that the thread is writing.
  kReadEpoch,   // The write belongs to this epoch, whatever the daemon does next.
  kClaimed,     // A new block is reserved in the pool. The daemon does not look at it yet.
  kClosed,      // The lane's old block is the daemon's to free.
  kPublished,   // The daemon can see the new block, which is still empty.
  kFilled,      // A record is complete, but beyond the block's committed size.
  kCommitted,   // The record is visible, and survives the process.
  kTagged,      // Other writers now rely on the definition that was just committed.
  kMarkedIdle,  // The daemon can see that the write has ended. The lane is not yet free.
};

// A test sets these while no thread is writing.
struct TestHooks {
  void (*on_step)(Step step) = nullptr;
  int64_t (*now)() =
      nullptr;  // Nanoseconds, in place of the clock that sizes blocks and ends waits.
};
inline constinit TestHooks test_hooks;

[[gnu::always_inline]] inline void Reach([[maybe_unused]] Step step) {
  if constexpr (kIsChecked) {
    if (test_hooks.on_step != nullptr) test_hooks.on_step(step);
  }
}

// Safe in a signal handler.
[[noreturn, gnu::cold]] inline void FailAssertion(std::string_view what) {
  for (const std::string_view part :
       {std::string_view("tailfin: "), what, std::string_view("\n")}) {
    [[maybe_unused]] const ssize_t size = write(STDERR_FILENO, part.data(), part.size());
  }
  abort();
}

}  // namespace tailfin::agent

// `what` says what has gone wrong if the condition is false.
#define TAILFIN_AGENT_ASSERT(condition, what)                  \
  do {                                                         \
    if constexpr (::tailfin::agent::kIsChecked) {              \
      if (!(condition)) ::tailfin::agent::FailAssertion(what); \
    }                                                          \
  } while (false)
