#include "daemon/features/observe/wall_sampler.hpp"

#include <algorithm>

#include "common/process/blocked_call.hpp"
#include "common/process/procfs.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

std::string_view StateName(char state) {
  if (state == 'S' || state == 'I') return "STATE_SLEEPING";
  if (state == 'D') return "STATE_UNINTERRUPTIBLE";
  return state == 'T' || state == 't' ? "STATE_STOPPED" : "";
}

}  // namespace

WallSampler::WallSampler(const symbols::TargetFiles& files, const ProcessThreads& process,
                         model::Nanos interval, std::shared_ptr<const SharedMemory> memory,
                         bool has_within)
    : process_(process),
      interval_(interval),
      memory_(std::move(memory)),
      has_within_(has_within),
      now_(wire::SteadyNow()),
      java_(files, process) {}

std::string WallSampler::WhyNoStacks(const symbols::TargetFiles& files) {
  if (!files.MayInspect())
    return "waiting threads are sampled without stacks, since the process's user may not trace it";
  if (!IsTracingDenied(files.pid())) return "";
  return "waiting threads are sampled without stacks, since the daemon may not trace the process; "
         "set kernel.yama.ptrace_scope to 0, or run the daemon with CAP_SYS_PTRACE";
}

void WallSampler::Round(symbols::ProcessUnwinder& unwinder, bool settles, Observations& out) {
  const model::Nanos cpu_before = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
  const model::Nanos last_round = std::exchange(now_, wire::SteadyNow());
  slots_.reset();
  const auto count = static_cast<model::Nanos>(process_.Count());
  const model::Nanos longest_gap = std::max(model::kSecond, count * model::kMillisecond);
  if (count != std::ssize(threads_) || now_ >= next_listing_) {
    next_listing_ = now_ + longest_gap;
    for (const pid_t id : process_.List()) {
      if (!threads_.contains(id)) threads_[id].last_look = last_round;
    }
  }
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    Thread& thread = entry->second;
    const model::Nanos gap = std::min((thread.last_look - thread.still_since) / 8, longest_gap);
    const bool is_due = settles || thread.state.empty() || now_ - thread.last_look >= gap;
    const bool lives = !is_due || Look(entry->first, thread, unwinder, out);
    if (settles || thread.unreported >= longest_gap) Report(thread, out);
    entry = lives ? std::next(entry) : threads_.erase(entry);
  }
  java_.EndRound(out);
  // Rounds take at most a tenth of a core. Weights are measured, so they stay true.
  const model::Nanos cost = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
  next_round_ = now_ + std::max(interval_, 10 * cost);
}

bool WallSampler::Look(pid_t id, Thread& thread, symbols::ProcessUnwinder& unwinder,
                       Observations& out) {
  model::Nanos passed = now_ - std::exchange(thread.last_look, now_);
  const std::optional<RunCount> run_count = process_.ReadRunCount(id);
  if (!thread.state.empty() && run_count && run_count == thread.run_count) {
    thread.unreported += passed;
    return true;
  }
  // The last wait ended somewhere in the rounds that skipped the thread.
  if (!thread.state.empty() && now_ - passed - thread.still_since > 8 * interval_) {
    const model::Nanos share = std::max<model::Nanos>(passed - interval_, 0) / 2;
    thread.unreported += share;
    passed -= share;
  }
  Report(thread, out);
  const auto stat = ProcessStat::Read(process_.pid(), id);
  if (!stat) return false;
  thread.run_count = run_count;
  thread.still_since = now_;
  thread.state = wire::IsNameOfAgentThread(stat->name()) && id != process_.pid()
                     ? ""
                     : StateName(stat->state());
  if (thread.state.empty()) return true;

  if (!thread.observed || thread.entry.os_name != stat->name()) {
    thread.entry = DescribeThread(process_, id);
    thread.observed = nullptr;
  }
  ReadSlot(thread);
  if (!thread.is_on) return true;
  std::optional<symbols::NativeStack> stack = unwinder.UnwindBlocked(id);
  thread.stack =
      stack ? std::make_shared<ObservedStack>(ObservedStack{std::move(*stack)}) : nullptr;
  const uint64_t java_id = thread.entry.java_id;
  if (thread.stack && unwinder.HasFile(hotspot::kJvmLibrary)) {
    java_.Add(id, run_count, thread.entry, thread.stack, out);
  }
  if (!thread.observed || thread.entry.java_id != java_id) {
    thread.observed = std::make_shared<ObservedThread>(ObservedThread{thread.entry});
  }
  thread.unreported = passed;
  Report(thread, out);
  return true;
}

void WallSampler::ReadSlot(Thread& thread) {
  if (!memory_) return;
  if (!slots_) slots_ = IndexSlots(*memory_);
  const wire::ThreadSlot* const slot = (*slots_)[thread.entry.os_id];
  const uint32_t state = slot != nullptr ? slot->state.load() : 0;
  thread.is_on = (state & wire::ThreadSlot::kSuspended) == 0 &&
                 (!has_within_ || (slot != nullptr && IsWithin(*memory_, *slot)));
  thread.context = slot != nullptr && (state & wire::ThreadSlot::kHasContext) != 0
                       ? slot->context
                       : wire::RequestContext{};
}

void WallSampler::Report(Thread& thread, Observations& out) {
  if (!thread.is_on) thread.unreported = 0;
  if (thread.unreported == 0) return;
  out.Add({Observation::Kind::kWall, model::Now(), thread.observed, thread.stack,
           std::exchange(thread.unreported, 0), thread.state, thread.context});
}

}  // namespace tailfin::daemon
