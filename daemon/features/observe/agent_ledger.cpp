#include "daemon/features/observe/agent_ledger.hpp"

#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// For a time that the process could have stored. A sum of a few such times cannot overflow.
model::Nanos BoundedCpuTime(uint64_t untrusted) {
  return std::clamp<model::Nanos>(static_cast<model::Nanos>(untrusted), 0, INT64_MAX / 8);
}

void AddToSum(std::atomic<int64_t>& sum, model::Nanos time) { sum = BoundedCpuTime(sum) + time; }

// The CPU samples that wait in the chunk for its next block. There is a second type for samples
// with a request's context.
struct WaitingSamples {
  model::Column* weights;
  model::Column* stacks;
};

std::vector<WaitingSamples> FindWaitingSamples(OpenChunk& chunk) {
  std::vector<WaitingSamples> found;
  const model::Table<model::EventType>& types = chunk.constants().types;
  for (model::Id id = 1; id <= types.count(); ++id) {
    model::EventTable& table = chunk.Table(id);
    if (table.rows() == 0 || types[id].name != model::CpuSampleType().name) continue;
    const auto field = types[id].FindField("cpuTime");
    if (!field || types[id].fields[*field].kind != model::FieldKind::kLong || !types[id].has_stack)
      continue;
    found.push_back({&table.columns[model::kFirstField + *field], &table.columns[model::kStack]});
  }
  return found;
}

}  // namespace

AgentLedger::AgentLedger(wire::Header& header, Reading start)
    : header_(header), sums_(header.cpu_sums) {
  if (sums_.has_begun.exchange(1) != 0) return;
  sums_.reported = sums_.unweighed = start.value_or(BoundedCpuTime(header.cpu_at_start));
}

model::Nanos AgentLedger::Accounted() const {
  return BoundedCpuTime(sums_.weighed.settled) + BoundedCpuTime(sums_.unweighed);
}

AgentLedger::Reading AgentLedger::Correct(Reading reading) const {
  if (const model::Nanos last = BoundedCpuTime(header_.cpu_at_hand_over)) return last;
  const model::Nanos at_exit = BoundedCpuTime(header_.cpu_at_exit);
  return at_exit != 0 ? std::max(at_exit, reading.value_or(0)) : reading;
}

AgentLedger::Reading AgentLedger::Configure(model::Nanos interval, bool is_selective,
                                            Reading reading) {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(is_configured_, true);
  if (interval != 0) {
    if (reading) SkipLocked(*reading);
    stopped_at_.reset();
    was_stopped_before_pass_ = has_settled_stop_ = false;
    interval_ = interval;
    // The time that is still owed may be from under the earlier settings.
    if (std::exchange(is_selective_, is_selective) && !is_selective) header_.skips_samples = 1;
    return std::nullopt;
  }
  if (stopped_at_) return std::nullopt;
  return stopped_at_ = std::max(Accounted(), is_first ? 0 : Correct(reading).value_or(0));
}

void AgentLedger::SkipTo(model::Nanos reading) {
  const std::lock_guard lock(mutex_);
  SkipLocked(reading);
}

void AgentLedger::SkipLocked(model::Nanos reading) {
  if (!stopped_at_ || reading <= *stopped_at_) return;
  const model::Nanos skipped = reading - *std::exchange(stopped_at_, reading);
  AddToSum(sums_.unweighed, skipped);
  AddToSum(sums_.reported, skipped);
}

AgentLedger::Reading AgentLedger::End(Reading reading) {
  const std::lock_guard lock(mutex_);
  if (stopped_at_) return std::nullopt;
  return stopped_at_ = Correct(reading);
}

void AgentLedger::BeginPass(Reading reading) {
  const std::lock_guard lock(mutex_);
  count_before_drain_ = Correct(reading);
  was_stopped_before_pass_ = stopped_at_.has_value();
}

void AgentLedger::Weigh(OpenChunk& chunk, ProgressLog& log, const std::function<Reading()>& read) {
  const std::vector<WaitingSamples> tables = FindWaitingSamples(chunk);
  if (tables.empty()) return;
  model::Nanos nominal = 0;
  for (const WaitingSamples& table : tables) {
    for (uint64_t& weight : *table.weights) {
      weight = BoundedCpuTime(weight);
      nominal = BoundedCpuTime(nominal + weight);
    }
  }
  const std::lock_guard lock(mutex_);
  // Samples long after a stop are of an agent that the program itself has started again.
  const Reading count = has_settled_stop_ ? std::nullopt
                        : stopped_at_     ? stopped_at_
                                          : Correct(read());
  const model::Nanos total =
      count ? std::clamp<model::Nanos>(*count - Accounted(), 0, nominal) : nominal;
  Apportioner shares(total, nominal);
  for (const auto& [weights, stacks] : tables) {
    for (size_t row = 0; row < weights->size(); ++row) {
      const model::Nanos weight = shares.Take(static_cast<model::Nanos>((*weights)[row]));
      (*weights)[row] = weight;
      if ((*stacks)[row] != model::kNone) continue;
      (*stacks)[row] = AddStandInStack(model::kNotSampledFrame, chunk);
      stackless_ = BoundedCpuTime(stackless_ + weight);
    }
  }
  has_new_samples_ = true;
  log.Stage(sums_.weighed, BoundedCpuTime(sums_.weighed.settled) + total);
}

model::Nanos AgentLedger::ChooseUnsampled(Phase phase, model::Nanos count) {
  const model::Nanos owed = count - Accounted();
  // Each running thread is up to a tick and an interval ahead of its samples.
  const model::Nanos step = std::max(interval_, 10 * model::kMillisecond);
  if (EndsStream(phase) || was_stopped_before_pass_) return owed;
  if (phase == Phase::kFlush) return pacer_.MaySettle(owed, count, step) ? owed : 0;
  return owed >= 6 * step ? owed - 3 * step : 0;
}

void AgentLedger::Settle(Phase phase, Observations& out) {
  const std::lock_guard lock(mutex_);
  if (!is_configured_) return;
  const model::Nanos reported = BoundedCpuTime(sums_.reported);
  const Reading reading = was_stopped_before_pass_ ? stopped_at_
                          : stopped_at_            ? std::nullopt
                                                   : count_before_drain_;
  const model::Nanos count = std::max({reading.value_or(0), Accounted(), reported});
  if (was_stopped_before_pass_) stopped_at_ = count;
  has_settled_stop_ = was_stopped_before_pass_;
  const model::Nanos rest = ChooseUnsampled(phase, count);
  const model::Nanos now = wire::SteadyNow();
  const bool is_due =
      EndsStream(phase) || (has_new_samples_ && (phase != Phase::kRoutine || now >= next_report_));
  if (rest == 0 && (!is_due || count == reported)) return;
  next_report_ = now + 900 * model::kMillisecond;
  has_new_samples_ = false;

  // The agent does not say how much time it has left out on purpose, so all of the rest counts as
  // that. A full agent may have been told by the program itself to stop.
  const bool has_skipped = (rest != 0 && header_.skips_samples.exchange(0) != 0) ||
                           (!stopped_at_ && header_.cpu_interval == 0);
  CpuTally& tally = out.cpu[model::CpuSampler::kTimers];
  (is_selective_ || has_skipped ? tally.excluded : tally.unsampled) += rest;
  tally.stackless += std::exchange(stackless_, 0);
  tally.counted += count - reported;
  sums_.reported = count;
  AddToSum(sums_.unweighed, rest);
}

}  // namespace tailfin::daemon
