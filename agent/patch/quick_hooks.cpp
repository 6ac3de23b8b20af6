// Compiled to use general registers only, and to call nothing.
#include "agent/patch/hooks.hpp"
#include "agent/patch/probe.hpp"
#include "agent/patch/return_sites.hpp"

namespace tailfin::agent {
namespace {

// Any other clock is a call into libc.
[[gnu::always_inline]] inline const CallStack* QuickCalls() {
  const Stream* const stream = Stream::Live();
  const ThreadState* const thread = current_thread;
  const bool is_ready = stream != nullptr && thread != nullptr && thread->stream == stream &&
                        stream->clock() == wire::ClockKind::kCycleCounter && running_hook == 0;
  return is_ready ? &thread->calls : nullptr;
}

}  // namespace

[[gnu::flatten]] bool tailfin_enter_quickly(HookFrame& frame) {
  const Probe& probe = *frame.probe;
  TracedMethod* const method = probe.method.load(std::memory_order_acquire);
  const CallStack* const calls = QuickCalls();
  if (method == nullptr || calls == nullptr) return false;
  const uint32_t cookie = CookieOf(frame.slot());
  const uint32_t sharing = CountOnTop(*calls, cookie);
  uint64_t thunk = 0;
  if (IsInThunk(frame.return_address)) [[unlikely]] {
    if (sharing >= kMaxTailCalls) return false;
  } else if (sharing != 0 || (thunk = FindThunk(frame.return_address)) == 0) {
    return false;
  }
  if (!TryEnterCall(*method, cookie)) return false;
  frame.thunk = thunk;
  frame.resumption = probe.resumption;
  return true;
}

[[gnu::flatten]] bool tailfin_exit_quickly(HookFrame& frame) {
  frame.return_address = RealReturnOf(frame.return_address);
  const CallStack* const calls = QuickCalls();
  if (calls == nullptr) return false;
  const uint32_t cookie = CookieOf(frame.slot());
  uint32_t sharing = CountOnTop(*calls, cookie);
  if (sharing == 0) return false;
  for (; sharing != 0; --sharing) {
    const wire::OpenCall& call = calls->frames[calls->depth() - 1];
    if (ProbeOf(call) == nullptr || !TryExitCall(TracedMethodAt(call.method), cookie)) return false;
  }
  return true;
}

}  // namespace tailfin::agent
