#include "agent/sampling/sample_signal.hpp"

#include <sys/resource.h>

#include "agent/core/stack.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/core/thread_end.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/own_memory.hpp"
#include "agent/platform/processor.hpp"
#include "agent/platform/reserved_signal.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/platform/signal_stack.hpp"
#include "agent/sampling/interrupted_code.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::agent {
namespace {

constexpr uint64_t kTimerMark = uint64_t{0x7a1f} << 48;
constexpr uint64_t kMissedMask = (uint64_t{1} << 48) - 1;
// Kernel time waits this long for a sample that shows the system call behind it.
constexpr int64_t kLongestOwed = 20'000'000;

constexpr size_t kMaxPerfDescriptors = 1 << 16;

// Only the thread's own handler touches it.
struct TimerAccount {
  int settled_timer = -1;
  int64_t interval = 0;  // At which that timer runs.
  int64_t owed = 0;      // CPU time that no sample has carried yet.
};
constinit thread_local TimerAccount account;
// The weights of the thread's timer samples. It is atomic only against the thread's own handler.
constinit thread_local std::atomic<int64_t> sampled_time{0};
// The handler's own page faults, which the counter has counted too, until they are taken off.
constinit thread_local int64_t own_faults = 0;

// Each handler counts itself and then loads Stream::Live; whoever steps back clears that and then
// loads this. So either the handler does nothing, or it is waited for.
constinit std::atomic<int> running_handlers{0};

// SetSampleWeights stores these before any timer is armed; the handler loads them. A sample that
// straddles a change gets the old weight or the new.
constinit std::atomic<EventType*> cpu_sample{nullptr}, counter_sample{nullptr};
constinit std::atomic<const settings::Counter*> counter{nullptr};
constinit std::atomic<int64_t> counter_period{0};
constinit std::atomic<bool> fine_clock{false};
constinit std::atomic<std::atomic<PerfRole>*> perf_roles{nullptr};  // By descriptor.

void EmitCpuSample(Writer& writer, const ucontext_t& context, int64_t cpu_time) {
  EventType* const type = cpu_sample;
  if (type == nullptr) return;
  if (!writer.IsThreadOn()) {
    std::atomic<uint32_t>& skips = current_thread->stream->header().skips_samples;
    if (skips.load(std::memory_order_relaxed) == 0) skips.store(1, std::memory_order_relaxed);
    return;
  }
  const wire::Ticks now = writer.Now();
  const TakenStack stack = TakeSampleStack(writer, context);
  const Value values[] = {Text("STATE_RUNNABLE"), Number(cpu_time), Text(stack.mode)};
  EmitOfRunningThread(writer, *type, {now, now, stack.id}, values);
}

// A timer's first expiry is at the first tick that finds its thread running, and stands for a whole
// tick like every other. From there it goes on at a random phase. So each tick has the same chance
// of a sample, and threads that live for less than an interval are sampled in proportion.
int64_t SettleTimer(int timer, int64_t interval) {
  const uint64_t noise = wire::SteadyNow() * 0x9e3779b97f4a7c15 >> 8;
  const int64_t credit = wire::TimerResolution() + static_cast<int64_t>(noise % interval);
  const itimerspec schedule{wire::ToTimespec(interval),
                            wire::ToTimespec(interval - credit % interval)};
  syscall(SYS_timer_settime, timer, 0, &schedule, nullptr);
  return credit - credit % interval;
}

int64_t CpuInterval() { return current_thread->stream->header().cpu_interval; }

void Idle(int timer) {
  if (std::exchange(account, {timer}).interval == 0) return;
  const itimerspec schedule{wire::ToTimespec(kIdleInterval), wire::ToTimespec(kIdleInterval)};
  syscall(SYS_timer_settime, timer, 0, &schedule, nullptr);
}

void OnTimer(const siginfo_t& info, ucontext_t& context) {
  Writer writer(Context::kSignalHandler);
  if (!writer) return;
  const int64_t interval = CpuInterval();
  if (interval <= 0) return Idle(info.si_timerid);
  bool is_due = !fine_clock || IsLeavingSystemCall(InterruptedCode(context));
  if (std::exchange(account.settled_timer, info.si_timerid) != info.si_timerid) {
    GiveSignalStack(context);
    AskForThreadEnd(Context::kSignalHandler);
    is_due |= account.owed == 0;  // Its perf event has not begun yet.
    const auto value = reinterpret_cast<uint64_t>(info.si_value.sival_ptr);
    account.owed += static_cast<int64_t>(value & kMissedMask) * 1000;
    // An overrun beyond one tick is time in a long system call, or with the signal blocked.
    account.owed += std::max<int64_t>(interval * info.si_overrun - wire::TimerResolution(), 0);
    account.owed += SettleTimer(info.si_timerid, interval);
  } else if (account.interval != interval) {
    account.owed += SettleTimer(info.si_timerid, interval);  // The daemon has ordered another.
  } else {
    account.owed += interval * (1 + int64_t{info.si_overrun});
  }
  account.interval = interval;
  // Perf's clock may run ahead of the thread's, but only now is it known by how much: a busy
  // machine can hide a thread from many ticks, and the timer then brings all that time at once.
  account.owed = std::max(account.owed, -kLongestOwed);
  if (account.owed >= (is_due ? interval : kLongestOwed)) {
    sampled_time.fetch_add(account.owed, std::memory_order_relaxed);
    current_thread->stream->header().cpu_of_timed_threads.fetch_add(account.owed,
                                                                    std::memory_order_relaxed);
    EmitCpuSample(writer, InterruptedCode(context), std::exchange(account.owed, 0));
  }
}

void OnPerfEvent(PerfRole role, const ucontext_t& context) {
  Writer writer(Context::kSignalHandler);
  if (!writer) return;
  if (role == PerfRole::kCpuClock) {
    account.owed -= CpuInterval();
    EmitCpuSample(writer, context, CpuInterval());
    return;
  }
  const settings::Counter* const sampled = counter;
  EventType* const type = counter_sample;
  if (role != PerfRole::kCounter || sampled == nullptr || type == nullptr || !writer.IsThreadOn())
    return;
  if (own_faults >= counter_period) {
    own_faults -= counter_period;
    return;
  }
  const wire::Ticks now = writer.Now();
  const Value values[] = {Text(sampled->name), Number(counter_period)};
  EmitOfRunningThread(writer, *type, {now, now, TakeSampleStack(writer, context).id}, values);
}

PerfRole RoleOf(int descriptor) {
  const std::atomic<PerfRole>* const roles = perf_roles;
  const bool is_known = roles != nullptr && static_cast<size_t>(descriptor) < kMaxPerfDescriptors;
  return is_known ? roles[descriptor].load() : PerfRole::kNone;
}

// Nobody else ties this signal to a descriptor, but glibc's timers for SIGEV_THREAD raise it.
bool IsOwnSignal(const siginfo_t& info) {
  const auto value = reinterpret_cast<uint64_t>(info.si_value.sival_ptr);
  return info.si_code == POLL_IN ||
         (info.si_code == SI_TIMER && (value & ~kMissedMask) == kTimerMark);
}

// The host may have given the thread a signal stack that is just enough for its own handler.
bool IsSignalStackNearlyFull(const ucontext_t& context) {
  constexpr uintptr_t kRoomForSample = 3 << 10;
  const uintptr_t room = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(context.uc_stack.ss_sp);
  return room < std::min(kRoomForSample, context.uc_stack.ss_size);
}

// Of this thread, and of the kind that is being counted; 0 if no such kind is.
[[gnu::noinline]] int64_t CountFaults() {
  const settings::Counter* const sampled = counter;
  if (sampled == nullptr || sampled->type != PERF_TYPE_SOFTWARE) return 0;
  rusage usage{};
  SystemCall(SYS_getrusage, RUSAGE_THREAD, &usage);
  return (sampled->config != PERF_COUNT_SW_PAGE_FAULTS_MAJ ? usage.ru_minflt : 0) +
         (sampled->config != PERF_COUNT_SW_PAGE_FAULTS_MIN ? usage.ru_majflt : 0);
}

[[gnu::noinline]] void TakeSample(const siginfo_t& info, ucontext_t& context) {
  const ErrnoKept errno_kept;
  ++running_handlers;
  const int64_t faults_before = Stream::Live() != nullptr ? CountFaults() : 0;
  if (info.si_code == SI_TIMER) {
    OnTimer(info, context);
  } else {
    OnPerfEvent(RoleOf(info.si_fd), InterruptedCode(context));
  }
  if (faults_before != 0) own_faults += std::max<int64_t>(CountFaults() - faults_before, 0);
  --running_handlers;
}

TAILFIN_SIGNAL_HANDLER void OnSignal(int signal, siginfo_t* info, void* raw_context) {
  if (!IsOwnSignal(*info)) return PassToLibc(signal, info, raw_context);
  auto& context = *static_cast<ucontext_t*>(raw_context);
  if (!IsOwnThread() && !IsSignalStackNearlyFull(context)) TakeSample(*info, context);
}

}  // namespace

int TakeSampleSignal(bool expects_threads) { return TakeReservedSignal(OnSignal, expects_threads); }

void AwaitSampleHandlers() {
  for (int tries = 0; running_handlers != 0 && tries < 10'000; ++tries) usleep(100);
}

void ForgetParentsSamples() {
  running_handlers = 0;
  account = {};  // The child's timers count from 0 again.
  sampled_time = 0;
}

void NoteUnsampledTimeOfThread() {
  const Stream* const stream = Stream::Live();
  if (stream == nullptr) return;
  const int64_t rest = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - sampled_time;
  stream->header().cpu_of_timed_threads.fetch_add(rest, std::memory_order_relaxed);
}

void SetSampleWeights(const settings::Settings& settings, bool has_fine_clock) {
  using wire::FieldKind;
  constexpr uint32_t kFlags = wire::kHasStack | wire::kIsSample;
  cpu_sample = RegisterType({"jdk.ExecutionSample", "Method Profiling Sample", kFlags},
                            {{"state", FieldKind::kString},
                             {"cpuTime", FieldKind::kLong, wire::Unit::kNanoseconds},
                             {"mode", FieldKind::kString}});
  counter_sample = RegisterType({"tailfin.CounterSample", "Counter Sample", kFlags},
                                {{"counter", FieldKind::kString}, {"count", FieldKind::kLong}});
  counter = settings.counter;
  counter_period = settings.counter_period;
  fine_clock = has_fine_clock;
}

sigval TimerValue(int64_t missed) {
  return {.sival_ptr = reinterpret_cast<void*>(kTimerMark | (missed / 1000 & kMissedMask))};
}

bool SetPerfRole(int descriptor, PerfRole role) {
  if (perf_roles == nullptr) {
    perf_roles = static_cast<std::atomic<PerfRole>*>(MapPrivate(kMaxPerfDescriptors));
  }
  if (perf_roles == nullptr || static_cast<size_t>(descriptor) >= kMaxPerfDescriptors) return false;
  perf_roles.load()[descriptor] = role;
  return true;
}

}  // namespace tailfin::agent
