// The full hooks: every call that the quick ones decline, and every way out but a return.
#include <csignal>
#include <utility>

#include "agent/core/abandoned_writes.hpp"
#include "agent/core/agent.hpp"
#include "agent/patch/hooks.hpp"
#include "agent/patch/probe.hpp"
#include "agent/patch/return_sites.hpp"
#include "agent/patch/value_text.hpp"
#include "agent/platform/signal_mask.hpp"

// The linker's names for the bounds of the agent's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _etext[];  // NOLINT

namespace tailfin::agent {

constinit thread_local uint64_t running_hook = 0;

namespace {

constexpr uint64_t kLargestStack = 1 << 30;
constexpr size_t kMaxShownArguments = 16;

// How many calls have found the present `running_hook` in their way.
constinit thread_local uint32_t times_found_running = 0;

class HookScope {
 public:
  HookScope() : outer_(running_hook) {
    if (outer_ != 0) return;
    times_found_running = 0;
    running_hook = marker_.Set();
  }
  HookScope(const HookScope&) = delete;
  HookScope& operator=(const HookScope&) = delete;
  ~HookScope() { running_hook = outer_; }

  bool is_nested() const { return outer_ != 0; }

 private:
  const ErrnoKept errno_kept_;
  FrameMarker marker_;
  const uint64_t outer_;
};

// The host's code reaches a hook while another hook or a write is in progress only from a signal
// handler, or after such a handler has left that work for good. This hook's own frames are large
// and mostly unwritten, so a marker in them may be intact although its work is gone.
[[gnu::noinline]] void ClearAbandonedWork(const HookFrame& frame) {
  const auto here = reinterpret_cast<uint64_t>(__builtin_frame_address(0));
  const uint64_t found = running_hook;
  if (here <= found && found < frame.slot()) {
    running_hook = 0;
  } else if (found != 0 && found != kAgentThread && IsTimeToLook(++times_found_running)) {
    const ErrnoKept errno_kept;
    const SignalsBlocked undisturbed;
    // The test may itself call traced functions.
    const uint64_t marker = std::exchange(running_hook, kAgentThread);
    running_hook = IsAbandoned(marker) ? 0 : marker;
  }
  if (current_thread == nullptr || !current_thread->IsWriting()) return;
  MendWritesBelow(frame.slot());
  MendAbandonedWrites(*current_thread);
}

struct CallInProgress {
  const HookFrame& frame;
  uint64_t function;

  Caller AsCaller() const {
    const auto take = [](Writer& writer, const void* argument) {
      const auto& call = *static_cast<const CallInProgress*>(argument);
      ucontext_t context{};
      DescribeCall(call.frame, call.function, context);
      return TakeSampleStack(writer, context).id;
    };
    return {take, this};
  }
};

// Also while the process is detached, when calls still end. Null if the thread has none.
const CallStack* OpenCalls() {
  const ThreadState* const thread = current_thread;
  const bool is_current = thread != nullptr && thread->stream == detail::recent_stream &&
                          thread->stream->IsOfThisProcess();
  return is_current ? &thread->calls : nullptr;
}

// Ends the newest run of open calls whose cookies are `selected`. `frame` is null unless they
// return.
template <class Selected>
void EndCalls(const Selected& selected, const HookFrame* frame, std::string_view thrown) {
  const CallStack* const calls = OpenCalls();
  if (calls == nullptr) return;
  bool has_begun = false;
  for (uint32_t index = calls->depth(); (index = std::min(index, calls->depth())) != 0;) {
    const wire::OpenCall call = calls->frames[--index];
    const Probe* const probe = ProbeOf(call);
    if (probe == nullptr) continue;
    if (!selected(call.cookie)) {
      if (has_begun) return;
      continue;
    }
    has_begun = true;
    CallExit exit{.cookie = call.cookie, .thrown = thrown};
    if (frame == nullptr) {
      ExitCall(TracedMethodAt(call.method), exit);
      continue;
    }
    const CallInProgress ending{*frame, probe->function};
    exit.caller = ending.AsCaller();
    ValueText text;
    if ((call.roles & TracedMethod::kWithValues) != 0) {
      exit.returned = FormatValue(frame->result(), probe->result_kind, text);
    }
    ExitCall(TracedMethodAt(call.method), exit);
  }
}

void EndCallsAt(uint32_t cookie, const HookFrame* frame, std::string_view thrown = {}) {
  EndCalls([&](uint32_t other) { return other == cookie; }, frame, thrown);
}

// A jump to another stack is taken for a switch of coroutines, whose calls go on; unless it leaves
// a signal handler's own stack.
void FollowLongJump(const HookFrame& frame) {
  const uint64_t from = frame.slot();
  const uint64_t to = TargetOfLongJump(frame.arguments[0]);
  const auto end_between = [](uint64_t low, uint64_t high) {
    EndCalls([&](uint32_t cookie) { return cookie - CookieOf(low) < (high - low) / sizeof low; },
             nullptr, "longjmp");
  };
  // A handler may leave the hook that it interrupted.
  if (running_hook != kAgentThread && running_hook < to) running_hook = 0;
  HookScope scope;
  const CallStack* const calls = OpenCalls();
  if (calls == nullptr || calls->depth() == 0) return;
  stack_t alternate;
  if (sigaltstack(nullptr, &alternate) == 0 && (alternate.ss_flags & SS_ONSTACK) != 0 &&
      to - reinterpret_cast<uint64_t>(alternate.ss_sp) >= alternate.ss_size) {
    end_between(from, reinterpret_cast<uint64_t>(alternate.ss_sp) + alternate.ss_size);
    end_between(to - std::min(to, kLargestStack / 64), to);
  } else if (to - from < kLargestStack) {
    end_between(from, to);
  }
}

bool Begin(TracedMethod& method, const Probe& probe, const HookFrame& frame, uint32_t cookie) {
  const CallInProgress call{frame, probe.function};
  CallEntry entry{.cookie = cookie, .caller = call.AsCaller()};
  std::array<ValueText, std::tuple_size_v<decltype(frame.arguments)>> texts;
  std::array<std::string_view, kMaxShownArguments> values;
  if (method.WantsValues()) {
    const char* const signature = probe.signature.load(std::memory_order_acquire);
    size_t count = 0, used = 0;
    for (const char* kind = *signature != '\0' ? signature + 1 : "xxxxxx";
         *kind != '\0' && count < values.size(); ++kind) {
      if (*kind == wire::kNoValue) {
        values[count++] = "?";
      } else if (used < texts.size()) {
        values[count++] = FormatValue(frame.arguments[used], *kind, texts[used]);
        ++used;
      }
    }
    entry.arguments = std::span(values).first(count);
  }
  return EnterCall(method, entry);
}

// Says once for each function, and for a few at most, why its calls have no duration.
[[gnu::noinline, gnu::cold]] void NoteUntimedCall(const Probe& probe, const TracedMethod& method) {
  constexpr uint32_t kMostNotices = 16;
  static constinit std::atomic<uint32_t> notices{0};  // Only a count.
  if (probe.has_untimed_call.exchange(true) || notices++ >= kMostNotices) return;
  RecordNotice("calls of " + method.name +
               " are recorded as ending at once if they come from generated code, such as Java's, "
               "or from too many places; trace its caller or what it calls for a true duration");
}

bool IsInAgent(uint64_t address) {
  return address >= reinterpret_cast<uint64_t>(__ehdr_start) &&
         address < reinterpret_cast<uint64_t>(_etext) && !IsInThunk(address);
}

}  // namespace

void tailfin_enter(HookFrame& frame) {
  const Probe& probe = *frame.probe;
  frame.resumption = probe.resumption;
  frame.thunk = 0;
  Stream* const stream = Stream::Live();
  if (stream == nullptr || running_hook == kAgentThread) return;
  if (probe.role == wire::ProbeRole::kLongJump) return FollowLongJump(frame);
  const bool is_hosts_call = !IsInAgent(frame.return_address);
  if (is_hosts_call) ClearAbandonedWork(frame);
  HookScope scope;
  if (probe.role == wire::ProbeRole::kLoader) return AwaitNewProbes();

  const CallStack* const calls = OpenCalls();
  if (scope.is_nested() || (calls != nullptr && current_thread->IsWriting())) {
    // Unless the agent itself calls, a signal handler of the host has interrupted it.
    if (is_hosts_call) stream->CountLoss(wire::LossCause::kNestedTooDeep, 0);
    return;
  }
  const uint32_t cookie = CookieOf(frame.slot());
  const bool is_tail_call = IsInThunk(frame.return_address);
  // A call whose place on the stack is used anew has ended in a way that we did not see.
  const uint32_t sharing = calls != nullptr ? CountOnTop(*calls, cookie) : 0;
  if (sharing >= (is_tail_call ? kMaxTailCalls : 1)) EndCallsAt(cookie, nullptr);

  const uint64_t thunk = is_tail_call ? 0 : FindOrAddThunk(frame.return_address);
  TracedMethod* const method = probe.method.load(std::memory_order_acquire);
  if (method == nullptr || !Begin(*method, probe, frame, cookie)) return;
  frame.thunk = thunk;
  if (thunk != 0 || is_tail_call) return;
  EndCallsAt(cookie, nullptr);
  NoteUntimedCall(probe, *method);
}

// The quick function has put the real return address back.
void tailfin_exit(HookFrame& frame) {
  ClearAbandonedWork(frame);
  HookScope scope;
  EndCallsAt(CookieOf(frame.slot()), &frame);
}

_Unwind_Reason_Code tailfin_unwind(int /*version*/, _Unwind_Action actions,
                                   _Unwind_Exception_Class /*kind*/, _Unwind_Exception* exception,
                                   _Unwind_Context* context) {
  const bool is_forced = (actions & _UA_FORCE_UNWIND) != 0;
  if (!is_forced && (actions & _UA_SEARCH_PHASE) == 0) return _URC_CONTINUE_UNWIND;
  HookScope scope;
  uint32_t cookie = 0;
  if (const uint64_t slot = PassThunk(context)) {
    cookie = CookieOf(slot);
  } else if (const CallStack* const calls = OpenCalls(); calls != nullptr && calls->depth() != 0) {
    cookie = calls->frames[calls->depth() - 1].cookie;
  }
  TypeText text;
  EndCallsAt(cookie, nullptr, is_forced ? kThrownAtThreadExit : NameOfThrown(*exception, text));
  return _URC_CONTINUE_UNWIND;
}

}  // namespace tailfin::agent
