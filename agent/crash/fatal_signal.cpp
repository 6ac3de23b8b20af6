#include "agent/crash/fatal_signal.hpp"

#include <dlfcn.h>
#include <link.h>

#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/hazards.hpp"
#include "agent/core/stack.hpp"
#include "agent/crash/fault_area.hpp"
#include "agent/crash/handler_return.hpp"
#include "agent/crash/stream_note.hpp"
#include "agent/platform/loaded_objects.hpp"
#include "agent/platform/processor.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/platform/signal_stack.hpp"

namespace tailfin::agent {
namespace {

using wire::Fault;

constexpr std::array kFaultSignals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};

// Each distinct action of the host gets its own hook function, which is never reused. A handler may
// save a hook as its predecessor and call it later. It then reaches the action behind that hook,
// and never itself.
constexpr size_t kMaxHooks = 24;
struct HostAction {
  std::atomic<bool> is_set;  // Its store releases `action` to the loads in HookFor.
  SignalAction action;
};
constinit std::array<HostAction, kMaxHooks> host_actions{};
constinit std::atomic<size_t> hooks_made{0};  // Only hands out places, so it has no partner.

constinit std::atomic<bool> is_on{false};  // Stored before each UpdateHook, and loaded by Hooked.
constinit std::atomic<bool> takes_samples{false};  // Likewise.
// A bit for each signal. Set by a hook whose handler returned; loaded before hooking.
constinit std::atomic<uint64_t> survived_signals{0};

// The thread that swaps it to true has the statics below, until it stores false.
constinit std::atomic<bool> is_noting{false};
struct Note {
  const siginfo_t* info;
  ucontext_t context;
  Fault::State state;
} note;
ucontext_t before_note, during_note;
alignas(64) std::array<char, 48 << 10> note_stack;

void WriteNote() {
  if (HasFaultArea()) return NoteInFaultArea(*note.info, note.context, note.state == Fault::kFatal);
  NoteInStream(*note.info, note.context, note.state);
}

constinit std::atomic<pid_t> hooked_process{0};  // Stored before is_on; loaded by hooks.

// Gives null in a vfork child, which would see its parent's shared memory.
Fault* OwnFault() {
  Stream* const stream = Stream::Live();
  return stream != nullptr && getpid() == hooked_process ? &stream->header().fault : nullptr;
}

void NoteFault(const siginfo_t* info, const void* context, Fault::State state) {
  const ErrnoKept errno_kept;
  const Fault* const fault = OwnFault();
  if ((fault == nullptr && (!is_on || !HasFaultArea())) || !IsSignalFrame(info, context)) return;
  const SignalsBlocked undisturbed;
  // Returning would end the process under another thread's note. The wait is bounded, since the
  // fault may be in this thread's own note.
  for (int tries = 0; is_noting.exchange(true); ++tries) {
    const timespec pause = wire::ToTimespec(1'000'000);
    if (tries == 500) return;
    syscall(SYS_nanosleep, &pause, nullptr);  // libc's is a cancellation point.
  }
  if (fault == nullptr || fault->state != Fault::kFatal) {
    // The host's signal stack may have room for its own handler and no more.
    note.info = info;
    note.state = state;
    CopyFaultContext(*info, context, note.context);
    getcontext(&during_note);
    during_note.uc_stack = {note_stack.data(), 0, note_stack.size()};
    during_note.uc_link = &before_note;
    makecontext(&during_note, WriteNote, 0);
    swapcontext(&before_note, &during_note);
  }
  is_noting = false;
}

// The signal comes again as the hook returns, so a core dump has the fault's registers and cause.
void DieByDefault(int signal, siginfo_t* info, void* context) {
  NoteFault(info, context, Fault::kFatal);
  const SignalAction by_default{};
  next_sigaction(signal, &by_default, nullptr);
  if (!IsSignalFrame(info, context) ||
      syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info) != 0) {
    raise(signal);
  }
}

// True if the host's handler is to run.
[[gnu::noinline]] TAILFIN_SIGNAL_HANDLER bool OnFault(const SignalAction& host, int signal,
                                                      siginfo_t* info, void* context) {
  if (!HasHandler(host)) return DieByDefault(signal, info, context), false;
  // A handler that jumps out never returns, and shows itself by faulting again and again.
  static constinit std::atomic<uint32_t> handled{0};
  if (++handled > 8) {
    survived_signals |= uint64_t{1} << signal;
    AfterFaultHandler(signal);
  } else if (IsSignalFrame(info, context)) {
    NoteFault(info, context, Fault::kInHandler);
    WatchForReturn(context);
  }
  return true;
}

// It ends in a tail call. The kernel too gives all three arguments to a handler that takes one.
template <size_t kIndex>
void Hook(int signal, siginfo_t* info, void* context) {
  const SignalAction& host = host_actions[kIndex].action;
  if (OnFault(host, signal, info, context)) host.sa_sigaction(signal, info, context);
}

constexpr auto kHooks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array{&Hook<kIndex>...};
}
(std::make_index_sequence<kMaxHooks>());

// The kernel keeps one word of the mask, and libc adds a flag and a restorer of its own.
bool AreAlike(const SignalAction& left, const SignalAction& right) {
  constexpr int kRestorerFlag = 0x04000000;
  return left.sa_handler == right.sa_handler &&
         ((left.sa_flags ^ right.sa_flags) & ~kRestorerFlag) == 0 &&
         memcmp(&left.sa_mask, &right.sa_mask, sizeof(uint64_t)) == 0;
}

// Gives the index of the action's hook, or kMaxHooks if none is left.
size_t HookFor(const SignalAction& host) {
  for (size_t index = 0; index < kMaxHooks; ++index) {
    if (host_actions[index].is_set && AreAlike(host_actions[index].action, host)) return index;
  }
  const size_t index = std::min(hooks_made++, kMaxHooks);
  if (index < kMaxHooks) {
    host_actions[index].action = host;
    host_actions[index].is_set = true;
  }
  return index;
}

SignalAction Unhooked(const SignalAction& action) {
  const auto* const hook = std::ranges::find(kHooks, action.sa_sigaction);
  return hook != kHooks.end() ? host_actions[hook - kHooks.begin()].action : action;
}

// True for the JVM's own handler, and for the agent's fault guard in front of it.
bool IsJvmHandler(const SignalAction& action) {
  const std::optional<LoadedObject> home = FindObject(reinterpret_cast<void*>(action.sa_handler));
  return home &&
         (std::string_view(home->module->l_name).ends_with("/libjvm.so") || home->Contains(&note));
}

SignalAction Hooked(int signal, const SignalAction& host) {
  const bool is_left_alone =
      !is_on || host.sa_handler == SIG_IGN ||
      (HasHandler(host) && ((survived_signals >> signal & 1) != 0 || IsJvmHandler(host)));
  // With a handler of the host's, the hook runs on the stack that the host has chosen.
  if (signal == SIGSEGV) WantSignalStacks(!is_left_alone && (takes_samples || !HasHandler(host)));
  const size_t index = is_left_alone ? kMaxHooks : HookFor(host);
  if (index == kMaxHooks) return host;
  SignalAction hook = host;
  hook.sa_sigaction = kHooks[index];
  hook.sa_flags = SA_SIGINFO | (HasHandler(host) ? host.sa_flags : SA_ONSTACK);
  if (!HasHandler(host)) memcpy(&hook.sa_mask, &kAsynchronousSignals, sizeof kAsynchronousSignals);
  return hook;
}

// Installs or removes the signal's hook, so that its action is what Hooked now gives.
void UpdateHook(int signal) {
  SignalAction expected{};
  next_sigaction(signal, nullptr, &expected);
  SignalAction wanted = Hooked(signal, Unhooked(expected));
  if (wanted.sa_handler == expected.sa_handler) return;
  for (SignalAction found{}; next_sigaction(signal, &wanted, &found) == 0;) {
    if (found.sa_handler == expected.sa_handler) return;
    expected = std::exchange(wanted, found);  // The host came between the calls, and wins.
  }
}

class FatalSignals final : public Component {
 public:
  void Configure(const settings::Settings& /*settings*/) override {
    HookFaults(wire::Level::kFull);
  }
  void Stop() override { UnhookFaults(); }

  // A JVM's own calls do not pass through the hooks, so nothing tells us of its handlers.
  void Tick() override {
    if (++ticks_ % 8 != 0) return;
    for (const int signal : kFaultSignals) UpdateHook(signal);
    ReapSignalStacks();
  }

 private:
  uint32_t ticks_ = 0;
};

constinit FatalSignals fatal_signals;

}  // namespace

void AfterFaultHandler(int signal) {
  const ErrnoKept errno_kept;
  SignalAction now{};
  SetHostFaultAction(signal, nullptr, &now);
  // A handler that restores the default means the process to die of it, as abort does by itself.
  if (now.sa_handler == SIG_DFL || signal == SIGABRT) return;
  if (Fault* const fault = OwnFault()) {
    Fault::State noted = Fault::kInHandler;
    fault->state.compare_exchange_strong(noted, Fault::kNone);
  }
  TakeBackFromFaultArea();
  survived_signals |= uint64_t{1} << signal;
  UpdateHook(signal);
}

void HookFaults(wire::Level level) {
  if (!MayHandleSignals()) return;
  takes_samples = level != wire::Level::kPassive;
  if (takes_samples) PrepareStreamNotes();
  hooked_process = getpid();
  if (is_on.exchange(true)) return;
  for (const int signal : kFaultSignals) UpdateHook(signal);
}

void UnhookFaults() {
  if (!is_on.exchange(false)) return;
  for (const int signal : kFaultSignals) UpdateHook(signal);
}

void ForgetParentsFaults() {
  is_noting = false;
  KeepOnlyOwnSignalStack();
}

void NoteHostActions() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (SignalAction action{}; next_sigaction(signal, nullptr, &action) == 0)
      NoteHostAction(signal, Unhooked(action));
  }
  // Other threads' cannot be asked for, and are most likely of the same size.
  if (stack_t stack{}; SystemCall(SYS_sigaltstack, nullptr, &stack) == 0) NoteHostStack(stack);
}

void UpdateFaultHook(int signal) { UpdateHook(signal); }

bool HasHookedFaults() { return hooks_made != 0; }

bool IsFaultSignal(int signal) { return std::ranges::count(kFaultSignals, signal) != 0; }

int SetHostFaultAction(int signal, const SignalAction* action, SignalAction* previous) {
  const SignalAction hooked =
      action != nullptr ? Hooked(signal, Unhooked(*action)) : SignalAction{};
  const int result = next_sigaction(signal, action != nullptr ? &hooked : nullptr, previous);
  if (result == 0 && previous != nullptr) *previous = Unhooked(*previous);
  return result;
}

Component& CrashHandler() { return fatal_signals; }

}  // namespace tailfin::agent
