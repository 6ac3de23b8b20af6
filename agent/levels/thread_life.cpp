#include "agent/levels/thread_life.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "agent/core/thread_end.hpp"
#include "agent/crash/fault_area.hpp"
#include "agent/levels/level.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/platform/signal_stack.hpp"
#include "agent/sampling/sampler.hpp"

namespace tailfin::agent {
namespace {

// A thread adds itself and then looks for the others, so of two that end at once, at least one
// sees that the other is ending.
constinit std::array<std::atomic<pid_t>, 64> ending_threads{};
constinit std::atomic<size_t> ends_seen{0};         // Only hands out places, so it has no partner.
constinit std::atomic<bool> has_main_ended{false};  // Stored and loaded like ending_threads.

constinit std::atomic<bool> has_unseen_threads{false};  // Stored before the link thread starts.

// A thread counts itself and then loads the level; whoever steps back stores that and then loads
// this. So either the thread makes no system call, or it is waited for.
constinit std::atomic<int> running_hooks{0};

bool MayMakeSystemCalls() {
  return CurrentLevel() != wire::Level::kOutside && !MustAvoidSystemCalls();
}

void OnThreadEnd(void* /*unused*/) {
  const ErrnoKept errno_kept;
  ++running_hooks;
  if (MayMakeSystemCalls()) {
    StopSamplingThisThread();
    ThreadTable::Leave();
    TakeBackSignalStack();
  }
  --running_hooks;
  EndLinkBeforeLastThread();
}

}  // namespace

void PrepareThreadLife() { SetThreadEndHandler(OnThreadEnd); }

void OnThreadStart() {
  const ErrnoKept errno_kept;
  ++running_hooks;
  if (MayMakeSystemCalls()) {
    GiveSignalStack();
    SampleThisThread();
  }
  --running_hooks;
  AskForThreadEnd(Context::kThread);
}

void EndLinkBeforeLastThread() {
  if (CurrentLevel() != wire::Level::kFull) return;
  const pid_t pid = getpid(), id = gettid();
  ending_threads[ends_seen++ % ending_threads.size()] = id;
  if (id == pid) has_main_ended = true;
  if (!has_main_ended) return;
  if (has_unseen_threads) return GoOnWithoutLink();
  if (CountThreads() > ending_threads.size()) return;
  const auto goes_on = [&](pid_t thread) {
    return thread != pid && std::count(ending_threads.begin(), ending_threads.end(), thread) == 0;
  };
  // The link thread is one of them.
  if (std::ranges::count_if(ListThreads(), goes_on) <= 1) GoOnWithoutLink();
}

void NoteUnseenThreads() { has_unseen_threads = true; }

void AwaitThreadHooks() {
  for (int tries = 0; running_hooks != 0 && tries < 10'000; ++tries) usleep(100);
}

void ForgetParentsThreads() {
  has_main_ended = has_unseen_threads = false;
  running_hooks = 0;
}

}  // namespace tailfin::agent
