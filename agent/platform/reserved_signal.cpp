#include "agent/platform/reserved_signal.hpp"

#include <unistd.h>

#include <array>
#include <atomic>

#include "agent/platform/host_signals.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/platform/signal_stack.hpp"

namespace tailfin::agent {
namespace {

// libc's sigaction refuses these signals, so this is the kernel's form of an action.
struct KernelAction {
  void* handler = nullptr;  // Null is SIG_DFL.
  uint64_t flags = 0;
  void (*restorer)() = nullptr;
  uint64_t mask = 0;
};

constexpr uint64_t kHasRestorer = 0x04000000;

// Stored after `ours`, which that releases to IgnoredAcrossExec.
constinit std::atomic<int> held{0};
constinit KernelAction ours;
// By signal. Each is written only while our handler is not that signal's.
constinit std::array<KernelAction, 2> earlier_actions{};

KernelAction& EarlierAction(int signal) { return earlier_actions[signal - kCancelSignal]; }

KernelAction Exchange(int signal, const KernelAction* action) {
  KernelAction previous;
  SystemCall(SYS_rt_sigaction, signal, action, &previous, sizeof previous.mask);
  return previous;
}

bool IsIgnored(const KernelAction& action) {
  return action.handler == reinterpret_cast<void*>(SIG_IGN);
}

bool IsHandled(const KernelAction& action) {
  return action.handler != nullptr && !IsIgnored(action);
}

void Ignore(int signal) {
  const KernelAction ignore{reinterpret_cast<void*>(SIG_IGN)};
  Exchange(signal, &ignore);
}

// Unwinders and debuggers know a signal frame by libc's restorer, which it adds to every action.
// On aarch64 there is none, and the kernel uses the vDSO's.
auto FindRestorer() {
  if (SignalAction same{}; (Exchange(SIGABRT, nullptr).flags & kHasRestorer) == 0) {
    next_sigaction(SIGABRT, nullptr, &same);
    next_sigaction(SIGABRT, &same, nullptr);
  }
  const KernelAction found = Exchange(SIGABRT, nullptr);
  return (found.flags & kHasRestorer) != 0 ? found.restorer : nullptr;
}

}  // namespace

int TakeReservedSignal(SignalHandler handler, bool expects_threads) {
  const bool has_threads = expects_threads || IsHandled(Exchange(kSetIdSignal, nullptr));
  const int signal = has_threads ? kSetIdSignal : kCancelSignal;
  if (signal != held) ReleaseReservedSignal();
  if (ours.handler == nullptr)
    ours = {reinterpret_cast<void*>(handler), 0, FindRestorer(), kAsynchronousSignals};
  // A coroutine's or a goroutine's stack may have no room for a signal.
  const uint64_t flags = SA_SIGINFO | SA_RESTART | (ours.restorer != nullptr ? kHasRestorer : 0) |
                         (MaySampleOnSignalStack() ? SA_ONSTACK : 0);
  ours.flags = flags;
  const KernelAction found = Exchange(signal, nullptr);
  if (found.handler != ours.handler) EarlierAction(signal) = found;
  if (found.handler != ours.handler || found.flags != flags) Exchange(signal, &ours);
  return held = signal;
}

int HeldSignal() { return held; }

void ReleaseReservedSignal() {
  const int signal = held.exchange(0);
  if (signal == 0 || Exchange(signal, nullptr).handler != ours.handler) return;
  // By default the signal kills. Ignoring it discards those of ours that are still on their way.
  if (!IsHandled(EarlierAction(signal))) Ignore(signal);
  Exchange(signal, &EarlierAction(signal));
}

void PassToLibc(int signal, siginfo_t* info, void* context) {
  const KernelAction& earlier = EarlierAction(signal);
  if (IsHandled(earlier)) {
    return reinterpret_cast<SignalHandler>(earlier.handler)(signal, info, context);
  }
  if (IsIgnored(earlier)) return;
  Exchange(signal, &earlier);
  SystemCall(SYS_tgkill, getpid(), gettid(), signal);
}

void DiscardPendingSample() {
  const uint64_t set = kLibcSignals;
  const timespec no_wait{};
  siginfo_t info{};
  while (SystemCall(SYS_rt_sigtimedwait, &set, &info, &no_wait, sizeof set) > 0) {
    if (info.si_code == SI_TIMER || info.si_code == POLL_IN) continue;
    SystemCall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), info.si_signo, &info);  // It is libc's.
    return;
  }
}

IgnoredAcrossExec::IgnoredAcrossExec() {
  const int signal = held;
  if (signal == 0 || !IsIgnored(EarlierAction(signal))) return;
  Ignore(signal_ = signal);
}

IgnoredAcrossExec::~IgnoredAcrossExec() {
  if (signal_ != 0) Exchange(signal_, &ours);
}

}  // namespace tailfin::agent
