#include "agent/jvm/features/trace/overflow.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace tailfin::jvm {
namespace {

// Above the traced method: the native hook and `thrown`.
constexpr jint kHookFrames = 2;

// While the error passes outwards there is ever more room, so the stack is counted only once.
constinit thread_local uint32_t depth_after_last_exit = 0;

ptrdiff_t CountMissedExits(jvmtiEnv* jvmti, const agent::CallStack& calls, uint32_t method) {
  jint count = 0;
  if (jvmti->GetFrameCount(nullptr, &count) != JVMTI_ERROR_NONE) return 0;
  std::vector<jvmtiFrameInfo> frames(count);
  if (jvmti->GetStackTrace(nullptr, kHookFrames, count, frames.data(), &count) !=
          JVMTI_ERROR_NONE ||
      count == 0) {
    return 0;
  }
  frames.resize(count);
  return std::ranges::count(std::span(calls.frames, calls.depth()), method,
                            &wire::OpenCall::method) -
         std::ranges::count(frames, frames[0].method, &jvmtiFrameInfo::method);
}

}  // namespace

void ExitOverflowedCalls(jvmtiEnv* jvmti, agent::TracedMethod& method,
                         const agent::CallExit& exit) {
  const agent::ThreadState* const thread = agent::current_thread;
  if (thread == nullptr || thread->stream != agent::Stream::Live())
    return agent::ExitCall(method, exit);
  const bool goes_on = thread->calls.depth() == depth_after_last_exit;
  const ptrdiff_t missed = goes_on ? 0 : CountMissedExits(jvmti, thread->calls, method.number);
  for (ptrdiff_t left = std::max<ptrdiff_t>(missed, 0); left >= 0; --left)
    agent::ExitCall(method, exit);
  depth_after_last_exit = thread->calls.depth();
}

}  // namespace tailfin::jvm
