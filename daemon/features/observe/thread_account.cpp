#include "daemon/features/observe/thread_account.hpp"

#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// A sample's weight counts as spread evenly over its span. So the span of a thread that also runs
// is kept this short.
constexpr model::Nanos kLongestUnevenSpan = model::kSecond;
// Short waits are hard to find. After this long, their time goes without a stack.
constexpr model::Nanos kLongestSearch = 3 * model::kSecond;

}  // namespace

void ThreadAccount::StayUntil(model::Nanos time, Observations& out) {
  if (!is_waiting_ || time <= ledger_.time()) return;
  ledger_.Advance(time, ledger_.count());
  found_at_ = time;
  Credit(out);
}

void ThreadAccount::Advance(model::Nanos now, const RunCount& count) {
  if (ledger_.runnable() == 0) runnable_since_ = std::max(runnable_since_, last_read);
  ledger_.Advance(now, count);
  weight_ -= ledger_.TakeBack(weight_);
  is_waiting_ = false;
}

void ThreadAccount::Skip(model::Nanos now, const RunCount& count, Observations& out) {
  Report(true, out);
  ledger_ = {now, count};
  covered_until_ = now;
  is_waiting_ = false;
}

void ThreadAccount::Switch(bool is_on, Observations& out) {
  Report(true, out);
  is_on_ = is_on;
}

bool ThreadAccount::Block(CaughtWait& wait, Observations& out) {
  const bool is_new_place = !stack_ || !stack_->HasSameFrames(wait.stack);
  if (is_new_place || *cause_ != wait.cause || wait_context_ != context) {
    ReportWait(out);
    if (is_new_place) stack_ = std::make_shared<ObservedStack>(std::move(wait.stack));
    cause_ = std::make_shared<const WaitCause>(std::move(wait.cause));
    wait_context_ = context;
  }
  is_waiting_ = true;
  found_at_ = ledger_.time();
  runs_when_found_ = ledger_.count().times_run;
  blocks_.reset();
  Credit(out);
  return is_new_place;
}

void ThreadAccount::Run(const std::function<uint64_t()>& count_blocks, bool settles,
                        Observations& out) {
  const model::Nanos now = ledger_.time();
  if (!hides_waits()) {
    ReportWait(out);
    covered_until_ = std::max(covered_until_, now - std::max<model::Nanos>(ledger_.blocked(), 0));
    if (!blocks_) blocks_ = count_blocks();
    return;
  }
  const bool is_overdue = settles || now - covered_until_ >= kLongestSearch;
  if (!is_overdue && now - covered_until_ < kLongestUnevenSpan) return;
  const uint64_t blocks = count_blocks();
  // A thread that has been woken and has had no processor yet is in the run queue too.
  if (blocks == blocks_ || ledger_.count().times_run == runs_when_found_) {
    ReportWait(out);
    ledger_.CountBlockedAsRunnable();
    covered_until_ = now;
    return;
  }
  if (!is_overdue) return;
  if (!stack_ || now - found_at_ > 3 * kLongestSearch) {
    ReportWait(out);
    stack_ = std::make_shared<ObservedStack>(
        ObservedStack{{}, {}, std::string(model::kNotSampledFrame)});
    cause_ = std::make_shared<const WaitCause>(WaitCause{"STATE_SLEEPING"});
  }
  blocks_ = blocks;
  Credit(out);
}

void ThreadAccount::Credit(Observations& out) {
  const model::Nanos weight = ledger_.TakeBlocked();
  const model::Nanos span = ledger_.time() - covered_until_;
  const bool is_dense = weight >= span - span / 32;
  if (std::exchange(is_dense_, is_dense) != is_dense) ReportWait(out);
  if (weight_ == 0)
    from_ = std::max(std::min(covered_until_, ledger_.time() - weight), reported_until_);
  weight_ += weight;
  covered_until_ = ledger_.time();
}

void ThreadAccount::Add(Observation sample, Observations& out) {
  if (!is_on_) return;
  if (!observed_ || observed_name_ != entry.name() || observed_java_id_ != entry.java_id) {
    observed_ = std::make_shared<ObservedThread>(ObservedThread{entry});
    observed_name_ = entry.name();
    observed_java_id_ = entry.java_id;
  }
  sample.thread = observed_;
  out.Add(std::move(sample));
}

// The clocks are read anew for each sample, so that a step of the wall clock shifts only later
// ones. Small differences are ignored, since a thread's spans must meet exactly.
model::Nanos ThreadAccount::WallTime(model::Nanos steady_time) {
  const model::Nanos offset = model::Now() - wire::SteadyNow();
  if (std::abs(offset - clock_offset_) > 20 * model::kMillisecond) clock_offset_ = offset;
  return steady_time + clock_offset_;
}

void ThreadAccount::ReportWait(Observations& out) {
  if (weight_ == 0) return;
  reported_until_ = covered_until_;
  const model::Nanos start = WallTime(from_);
  Add({Observation::Kind::kWall, start, nullptr, stack_, std::exchange(weight_, 0), "",
       start + covered_until_ - from_, cause_, wait_context_},
      out);
}

void ThreadAccount::Report(bool all, Observations& out) {
  const model::Nanos now = ledger_.time();
  if (all || (!is_dense_ && now - from_ >= kLongestUnevenSpan)) ReportWait(out);
  const bool is_due =
      ledger_.runnable() >= model::kMillisecond && now - runnable_since_ >= kLongestUnevenSpan;
  if (ledger_.runnable() <= 0 || !(all || is_due)) return;
  const model::Nanos from =
      std::max(std::min(runnable_since_, now - ledger_.runnable()), runnable_until_);
  const model::Nanos start = WallTime(from);
  Add({Observation::Kind::kRunnable, start, nullptr, stack_, ledger_.TakeRunnable(), "",
       start + now - from},
      out);
  runnable_since_ = runnable_until_ = now;
}

}  // namespace tailfin::daemon
