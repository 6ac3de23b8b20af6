#include "agent/core/sample_signal.hpp"

#include "agent/core/processor.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/stack.hpp"

namespace tailfin::agent {
namespace {

constexpr uint64_t kTimerMark = uint64_t{0x7a1f} << 48;
constexpr uint64_t kMissedMask = (uint64_t{1} << 48) - 1;
// Kernel time waits this long for a sample that shows the system call behind it.
constexpr int64_t kLongestOwed = 20'000'000;

int held_signal = 0;
struct sigaction host_action;

// SetSampleWeights stores these before any timer is armed; the handler loads them. A sample that
// straddles a change gets the old weight or the new.
constinit std::atomic<EventType*> cpu_sample{nullptr}, counter_sample{nullptr};
constinit std::atomic<const wire::Counter*> counter{nullptr};
constinit std::atomic<int64_t> cpu_interval{0}, counter_period{0};
constinit std::atomic<bool> fine_clock{false};
constinit std::array<std::atomic<PerfRole>, 1 << 16> perf_roles{};

void EmitCpuSample(Writer& writer, const ucontext_t& context, int64_t cpu_time) {
  EventType* const type = cpu_sample;
  if (type == nullptr || !writer.IsThreadOn()) return;
  const wire::Ticks now = writer.Now();
  const TakenStack stack = TakeSampleStack(writer, context);
  const Value values[] = {Text("STATE_RUNNABLE"), Number(cpu_time), Text(stack.mode)};
  writer.Emit(*type, {now, now, stack.id}, values);
}

void OnTimer(const siginfo_t& info, const ucontext_t& context) {
  Writer writer(Context::kSignalHandler);
  if (!writer) return;
  ThreadState& thread = *current_thread;
  const int64_t interval = cpu_interval;
  thread.cpu_time_owed += interval * (1 + int64_t{info.si_overrun});
  if (std::exchange(thread.settled_timer, info.si_timerid) != info.si_timerid) {
    const auto value = reinterpret_cast<uint64_t>(info.si_value.sival_ptr);
    thread.cpu_time_owed += static_cast<int64_t>(value & kMissedMask) * 1000;
  }
  const bool is_due = !fine_clock || IsLeavingSystemCall(context);
  if (thread.cpu_time_owed >= (is_due ? std::max<int64_t>(interval, 1) : kLongestOwed)) {
    EmitCpuSample(writer, context, std::exchange(thread.cpu_time_owed, 0));
  }
}

void OnPerfEvent(PerfRole role, const ucontext_t& context) {
  Writer writer(Context::kSignalHandler);
  if (!writer) return;
  if (role == PerfRole::kCpuClock) {
    int64_t& owed = current_thread->cpu_time_owed;
    owed = std::max(owed - cpu_interval, -kLongestOwed);
    EmitCpuSample(writer, context, cpu_interval);
    return;
  }
  const wire::Counter* const sampled = counter;
  EventType* const type = counter_sample;
  if (sampled == nullptr || type == nullptr || !writer.IsThreadOn()) return;
  const wire::Ticks now = writer.Now();
  const Value values[] = {Text(sampled->name), Number(counter_period)};
  writer.Emit(*type, {now, now, TakeSampleStack(writer, context).id}, values);
}

// A signal from elsewhere is ignored, as it would be without us.
void OnSignal(int /*signal*/, siginfo_t* info, void* raw_context) {
  const ErrnoKept errno_kept;
  const auto& context = *static_cast<const ucontext_t*>(raw_context);
  if (info->si_code == SI_TIMER) {
    const auto value = reinterpret_cast<uint64_t>(info->si_value.sival_ptr);
    if ((value & ~kMissedMask) == kTimerMark) OnTimer(*info, context);
  } else if (info->si_code == POLL_IN && static_cast<size_t>(info->si_fd) < perf_roles.size()) {
    if (const PerfRole role = perf_roles[info->si_fd]; role != PerfRole::kNone) {
      OnPerfEvent(role, context);
    }
  }
}

bool StillHolds(int signal) {
  struct sigaction current;
  return signal != 0 && sigaction(signal, nullptr, &current) == 0 &&
         current.sa_sigaction == OnSignal;
}

}  // namespace

int TakeSampleSignal() {
  if (StillHolds(held_signal)) return held_signal;
  struct sigaction ours {};
  ours.sa_sigaction = OnSignal;
  ours.sa_flags = SA_SIGINFO | SA_RESTART;
  ours.sa_mask = AsynchronousSignals();
  const auto is_unhandled = [](const struct sigaction& action) {
    return action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
           action.sa_sigaction == OnSignal;
  };
  for (const int signal : {SIGURG, SIGWINCH}) {
    if (sigaction(signal, nullptr, &host_action) != 0 || !is_unhandled(host_action)) continue;
    sigaction(signal, &ours, &host_action);
    if (is_unhandled(host_action)) return held_signal = signal;
    sigaction(signal, &host_action, nullptr);  // The host came between the two calls.
  }
  return held_signal = 0;
}

void ReleaseSampleSignal() {
  if (StillHolds(held_signal)) sigaction(held_signal, &host_action, nullptr);
  held_signal = 0;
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
