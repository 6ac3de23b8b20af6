// What the hooks know about a patched function, and about the thread that runs them.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/core/calls.hpp"
#include "format/wire/patch_plan.hpp"

namespace tailfin::agent {

// A probe is never freed, since a thread may be in its stub at any later time.
struct Probe {
  uint64_t resumption = 0;
  // Null for the agent's own probes. The link thread's stores release; the hooks' loads acquire.
  std::atomic<TracedMethod*> method{nullptr};
  std::atomic<const char*> signature{""};
  std::atomic<char> result_kind{wire::kUnknownValue};
  wire::ProbeRole role = wire::ProbeRole::kTrace;
  uint64_t function = 0;
  // It only keeps a notice from being repeated, and so has no partner.
  mutable std::atomic<bool> has_untimed_call{false};
};

// `running_hook` is the FrameMarker of the hook that this thread is in, or kAgentThread, or 0.
// While it is not 0, calls are the agent's own and are not traced.
inline constexpr uint64_t kAgentThread = 1;
[[gnu::visibility("hidden")]] extern constinit thread_local uint64_t running_hook;

// Calls that end by jumping to another share one return. A longer chain is a loop, in which each
// ends as the next begins.
inline constexpr uint32_t kMaxTailCalls = 16;

// Names a call by the place of its return address. It keeps their order within 32 GiB.
[[gnu::always_inline]] inline uint32_t CookieOf(uint64_t slot) {
  const auto cookie = static_cast<uint32_t>(slot / sizeof slot);
  return cookie != 0 ? cookie : 1;
}

// How many of the newest open calls share this return.
[[gnu::always_inline]] inline uint32_t CountOnTop(const CallStack& calls, uint32_t cookie) {
  const uint32_t depth = calls.depth();
  uint32_t count = 0;
  while (count < depth && calls.frames[depth - count - 1].cookie == cookie) ++count;
  return count;
}

// Null if the call has ended, or is not a native one.
[[gnu::always_inline]] inline const Probe* ProbeOf(const wire::OpenCall& call) {
  return TracedMethodAt(call.method).probe.load(std::memory_order_acquire);
}

// The probe in the loader calls it, to give the link thread a moment to patch a new library before
// it runs.
void AwaitNewProbes();

}  // namespace tailfin::agent
