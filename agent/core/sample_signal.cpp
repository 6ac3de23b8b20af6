#include "agent/core/sample_signal.hpp"

#include <sched.h>

#include "agent/core/agent.hpp"
#include "agent/core/processor.hpp"
#include "agent/core/short_threads.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/signal_stack.hpp"
#include "agent/core/stack.hpp"
#include "agent/core/thread_control.hpp"

namespace tailfin::agent {
namespace {

constexpr uint64_t kTimerMark = uint64_t{0x7a1f} << 48;
constexpr uint64_t kMissedMask = (uint64_t{1} << 48) - 1;
// Kernel time waits this long for a sample that shows the system call behind it.
constexpr int64_t kLongestOwed = 20'000'000;

// Changed under HoldingLock. SetHostSampleAction loads them first without it, to pass quickly.
constinit std::atomic<int> held_signal{0};
constinit std::atomic<pid_t> holding_process{0};
SignalAction host_action;

// Handlers take it too, which is safe because its holder takes no signal and never waits.
class HoldingLock {
 public:
  HoldingLock() {
    while (is_locked.exchange(true)) sched_yield();
  }
  HoldingLock(const HoldingLock&) = delete;
  HoldingLock& operator=(const HoldingLock&) = delete;
  ~HoldingLock() { is_locked = false; }

  static constinit inline std::atomic<bool> is_locked{false};

 private:
  SignalsBlocked blocked_;
};

// A vfork child shares the memory of its parent, but not its actions.
bool IsHeldHere(int signal) {
  return signal != 0 && signal == held_signal && getpid() == holding_process;
}

// SetSampleWeights stores these before any timer is armed; the handler loads them. A sample that
// straddles a change gets the old weight or the new.
constinit std::atomic<EventType*> cpu_sample{nullptr}, counter_sample{nullptr};
constinit std::atomic<const wire::Counter*> counter{nullptr};
constinit std::atomic<int64_t> cpu_interval{0}, counter_period{0};
constinit std::atomic<bool> fine_clock{false};
constinit std::array<std::atomic<PerfRole>, 1 << 16> perf_roles{};

void EmitSample(Writer& writer, EventType& type, const Circumstances& circumstances,
                const Value* values) {
  CallStack* const request = FindMountedRequest();
  request != nullptr ? writer.EmitFor(*request, type, circumstances, values)
                     : writer.Emit(type, circumstances, values);
}

void EmitCpuSample(Writer& writer, const ucontext_t& context, int64_t cpu_time) {
  EventType* const type = cpu_sample;
  if (type == nullptr || !writer.IsThreadOn()) return;
  const wire::Ticks now = writer.Now();
  const TakenStack stack = TakeSampleStack(writer, context);
  const Value values[] = {Text("STATE_RUNNABLE"), Number(cpu_time), Text(stack.mode)};
  EmitSample(writer, *type, {now, now, stack.id}, values);
}

// A timer's first expiry is at the first tick that finds its thread running, and stands for a whole
// tick like every other. From there it goes on at a random phase. So each tick has the same chance
// of a sample, and threads that live for less than an interval are sampled in proportion.
int64_t SettleTimer(int timer, int64_t interval) {
  const uint64_t noise = wire::SteadyNow() * 0x9e3779b97f4a7c15 >> 8;
  const int64_t credit =
      TimerResolution() + TakeCorrection() + static_cast<int64_t>(noise % interval);
  const itimerspec schedule{wire::ToTimespec(interval),
                            wire::ToTimespec(interval - credit % interval)};
  syscall(SYS_timer_settime, timer, 0, &schedule, nullptr);
  return credit - credit % interval;
}

void OnTimer(const siginfo_t& info, ucontext_t& context) {
  Writer writer(Context::kSignalHandler);
  const int64_t interval = cpu_interval;
  if (!writer || interval == 0) return;
  ThreadState& thread = *current_thread;
  bool is_due = !fine_clock || IsLeavingSystemCall(context);
  if (std::exchange(thread.settled_timer, info.si_timerid) == info.si_timerid) {
    thread.cpu_time_owed += interval * (1 + int64_t{info.si_overrun});
  } else {
    GiveSignalStack(context);
    is_due |= thread.cpu_time_owed == 0;  // Its perf event has not begun yet.
    const auto value = reinterpret_cast<uint64_t>(info.si_value.sival_ptr);
    thread.cpu_time_owed += static_cast<int64_t>(value & kMissedMask) * 1000;
    // An overrun beyond one tick is time in a long system call, or with the signal blocked.
    thread.cpu_time_owed += std::max<int64_t>(interval * info.si_overrun - TimerResolution(), 0);
    thread.cpu_time_owed += SettleTimer(info.si_timerid, interval);
  }
  // Perf's clock may run ahead of the thread's, but only now is it known by how much: a busy
  // machine can hide a thread from many ticks, and the timer then brings all that time at once.
  thread.cpu_time_owed = std::max(thread.cpu_time_owed, -kLongestOwed);
  if (thread.cpu_time_owed >= (is_due ? interval : kLongestOwed)) {
    NoteSampledTime(thread.cpu_time_owed);
    EmitCpuSample(writer, context, std::exchange(thread.cpu_time_owed, 0));
  }
}

void OnPerfEvent(PerfRole role, const ucontext_t& context) {
  Writer writer(Context::kSignalHandler);
  if (!writer) return;
  if (role == PerfRole::kCpuClock) {
    current_thread->cpu_time_owed -= cpu_interval;
    EmitCpuSample(writer, context, cpu_interval);
    return;
  }
  const wire::Counter* const sampled = counter;
  EventType* const type = counter_sample;
  if (role != PerfRole::kCounter || sampled == nullptr || type == nullptr || !writer.IsThreadOn())
    return;
  const wire::Ticks now = writer.Now();
  const Value values[] = {Text(sampled->name), Number(counter_period)};
  EmitSample(writer, *type, {now, now, TakeSampleStack(writer, context).id}, values);
}

bool IsOwnSignal(const siginfo_t* info, [[maybe_unused]] const void* context) {
#ifndef __SANITIZE_THREAD__  // It delivers copies.
  if (!IsSignalFrame(info, context)) return false;
#endif
  if (info->si_code == SI_TIMER) {
    return (reinterpret_cast<uint64_t>(info->si_value.sival_ptr) & ~kMissedMask) == kTimerMark;
  }
  return info->si_code == POLL_IN && static_cast<size_t>(info->si_fd) < perf_roles.size() &&
         perf_roles[info->si_fd] != PerfRole::kNone;
}

void PassToHost(int signal, siginfo_t* info, void* context) {
  SignalAction action{};
  if (IsHeldHere(signal)) {
    const HoldingLock lock;
    action = host_action;
  }
  if (HasHandler(action)) CallHandler(action, signal, info, context);
}

// The host may have given the thread a signal stack that is just enough for its own handler.
bool IsSignalStackNearlyFull(const ucontext_t& context) {
  constexpr uintptr_t kRoomForSample = 3 << 10;
  const uintptr_t room = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(context.uc_stack.ss_sp);
  return room < std::min(kRoomForSample, context.uc_stack.ss_size);
}

[[gnu::noinline]] void TakeSample(const siginfo_t& info, ucontext_t& context) {
  const ErrnoKept errno_kept;
  if (info.si_code == SI_TIMER) {
    OnTimer(info, context);
  } else {
    OnPerfEvent(perf_roles[info.si_fd], context);
  }
}

void OnSignal(int signal, siginfo_t* info, void* raw_context) {
  if (!IsOwnSignal(info, raw_context)) return PassToHost(signal, info, raw_context);
  auto& context = *static_cast<ucontext_t*>(raw_context);
  if (!IsSignalStackNearlyFull(context)) TakeSample(*info, context);
}

bool HasOurHandler(int signal) {
  SignalAction current{};
  return signal != 0 && RealSigaction(signal, nullptr, &current) == 0 &&
         current.sa_sigaction == OnSignal;
}

void Release() {
  if (HasOurHandler(held_signal)) {
    // Ignoring a signal discards those of ours that are still on their way.
    SignalAction ignore{};
    ignore.sa_handler = SIG_IGN;
    if (HasHandler(host_action)) RealSigaction(held_signal, &ignore, nullptr);
    RealSigaction(held_signal, &host_action, nullptr);
  }
  held_signal = 0;
}

}  // namespace

int TakeSampleSignal() {
  const HoldingLock lock;
  holding_process = getpid();
  if (HasOurHandler(held_signal) && !HasHandler(host_action)) return held_signal;
  Release();
  SignalAction ours{};
  ours.sa_sigaction = OnSignal;
  // A coroutine's or a goroutine's stack may have no room for a signal.
  ours.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  ours.sa_mask = AsynchronousSignals();
  const auto is_free = [] {
    return !HasHandler(host_action) || host_action.sa_sigaction == OnSignal;
  };
  for (const int signal : {SIGURG, SIGWINCH}) {
    if (RealSigaction(signal, nullptr, &host_action) != 0 || !is_free()) continue;
    held_signal = signal;
    RealSigaction(signal, &ours, &host_action);
    if (is_free()) {
      if (HasHandler(host_action)) host_action = {};  // The host had put ours back.
      return signal;
    }
    RealSigaction(signal, &host_action, nullptr);  // The host came between the two calls.
  }
  return held_signal = 0;
}

bool HoldsSampleSignal() {
  const HoldingLock lock;
  return !HasHandler(host_action) && HasOurHandler(held_signal);
}

void ReleaseSampleSignal() {
  const HoldingLock lock;
  Release();
}

void UnlockSampleSignal() { HoldingLock::is_locked = false; }

bool SetHostSampleAction(int signal, const SignalAction* action, SignalAction* previous) {
  if (!IsHeldHere(signal)) return false;
  const HoldingLock lock;
  if (signal != held_signal || !HasOurHandler(signal)) return false;
  const SignalAction before = host_action;
  if (action != nullptr) host_action = *action;
  if (previous != nullptr) *previous = before;
  if (HasHandler(host_action)) WakeLink();
  return true;
}

// The tick is also the step of the coarse clock.
int64_t TimerResolution() {
  timespec step{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &step);
  return step.tv_nsec;
}

void SetSampleWeights(const wire::Settings& settings, bool has_fine_clock) {
  using wire::FieldKind;
  constexpr uint32_t kFlags = wire::kHasStack | wire::kIsSample;
  cpu_sample = RegisterType({"jdk.ExecutionSample", "Method Profiling Sample", kFlags},
                            {{"state", FieldKind::kString},
                             {"cpuTime", FieldKind::kLong, wire::Unit::kNanoseconds},
                             {"mode", FieldKind::kString}});
  counter_sample = RegisterType({"tailfin.CounterSample", "Counter Sample", kFlags},
                                {{"counter", FieldKind::kString}, {"count", FieldKind::kLong}});
  cpu_interval = settings.cpu_interval;
  counter = settings.counter;
  counter_period = settings.counter_period;
  fine_clock = has_fine_clock;
  ResetShortThreads(has_fine_clock ? 0 : settings.cpu_interval, TimerResolution());
}

sigval TimerValue(int64_t missed) {
  return {.sival_ptr = reinterpret_cast<void*>(kTimerMark | (missed / 1000 & kMissedMask))};
}

bool SetPerfRole(int descriptor, PerfRole role) {
  if (static_cast<size_t>(descriptor) >= perf_roles.size()) return false;
  perf_roles[descriptor] = role;
  return true;
}

}  // namespace tailfin::agent
