// The fast paths of a traced native call. They run while the host's vector registers hold arguments
// or results, so this file is compiled to use general registers only, and must call nothing.
#include "agent/patch/hooks.hpp"
#include "agent/patch/probe.hpp"
#include "agent/patch/return_sites.hpp"

namespace tailfin::agent {
namespace {

// Null unless the fast paths may run. Reading any clock but the cycle counter would call into libc.
[[gnu::always_inline]] inline ThreadState* ThreadForQuickHook() {
  ThreadState* const thread = ThreadForQuickWrite();
  const bool is_ready = thread != nullptr && running_hook == 0 &&
                        thread->stream->clock() == wire::ClockKind::kCycleCounter;
  return is_ready ? thread : nullptr;
}

}  // namespace

[[gnu::flatten]] bool tailfin_enter_quickly(HookFrame& frame) {
  const Probe& probe = *frame.probe;
  TracedMethod* const method = probe.method.load(std::memory_order_acquire);
  ThreadState* const thread = ThreadForQuickHook();
  if (method == nullptr || thread == nullptr) return false;
  const uint32_t cookie = CookieOf(frame.slot());
  const uint32_t sharing = CountOnTop(thread->calls, cookie);
  uint64_t thunk = 0;
  if (IsInThunk(frame.return_address)) [[unlikely]] {
    if (sharing >= kMaxTailCalls) return false;
  } else if (sharing != 0 || (thunk = FindThunk(frame.return_address)) == 0) {
    return false;
  }
  if (!TryEnterCall(*method, cookie, thread)) return false;
  frame.thunk = thunk;
  frame.resumption = probe.resumption;
  return true;
}

[[gnu::flatten]] bool tailfin_exit_quickly(HookFrame& frame) {
  frame.return_address = RealReturnOf(frame.return_address);
  ThreadState* const thread = ThreadForQuickHook();
  if (thread == nullptr) return false;
  const CallStack& calls = thread->calls;
  const uint32_t cookie = CookieOf(frame.slot());
  uint32_t sharing = CountOnTop(calls, cookie);
  if (sharing == 0) return false;
  for (; sharing != 0; --sharing) {
    const wire::OpenCall& call = calls.frames[calls.depth() - 1];
    if (ProbeOf(call) == nullptr || !TryExitCall(TracedMethodAt(call.method), cookie, thread))
      return false;
  }
  return true;
}

}  // namespace tailfin::agent
