#include "daemon/features/observe/sample_reader.hpp"

#include <algorithm>

#include "common/process/symbols/kernel_symbols.hpp"
#include "daemon/ingest/open_chunk.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

std::vector<std::string> NameKernelFrames(const std::vector<uint64_t>& chain) {
  std::vector<std::string> names;
  for (const uint64_t pc : chain) {
    const std::string_view name =
        symbols::KernelSymbols::Shared().NameOf(pc - (names.empty() ? 0 : 1));
    names.emplace_back(name.empty() ? "[unknown]" : name);
  }
  return names;
}

model::CpuSampler SamplerOf(ClockChange::Kind kind) {
  using Kind = ClockChange::Kind;
  return kind == Kind::kProcessors ? model::CpuSampler::kProcessorClock
         : kind == Kind::kAbsent   ? model::CpuSampler::kAbsent
         : kind == Kind::kDenied   ? model::CpuSampler::kDenied
                                   : model::CpuSampler::kThreadClock;
}

}  // namespace

bool SampleReader::NeedsPolling() const {
  return clock_.NeedsPolling() && program_.state == Program::State::kRunning;
}

void SampleReader::Read(const Program::Taken& taken, Settling settling, Observations& out) {
  out.lost += taken.lost;
  if (walker_ != nullptr) walker_->BeginBatch();
  for (const Program::Arrival& arrival : taken.arrivals) {
    std::visit([&](const auto& item) { Take(item, out); }, arrival);
  }
  const bool settles = settling != Settling::kNone;
  if (const model::Nanos now = wire::SteadyNow(); settles || now >= next_settling_) {
    next_settling_ =
        now + std::max<model::Nanos>(model::kSecond, threads_.size() * model::kMillisecond);
    if (settles || clock_.NeedsPolling()) Settle(settling, out);
    if (clock_.NeedsPolling()) return;
    std::erase_if(threads_, [&](const auto& entry) {
      return now - entry.second.last_sample > 10 * model::kSecond;
    });
  }
}

void SampleReader::Take(const QueuedSample& sample, Observations& out) {
  Thread& thread = Find(sample.thread, sample.thread_name);
  thread.last_sample = sample.time;
  model::Thread named = thread.entry;
  std::optional<ObservedStack> stack = walker_->Walk(sample, named, out);
  if (named.name() != thread.entry.name() || named.java_id != thread.entry.java_id)
    thread.observed = std::make_shared<ObservedThread>(ObservedThread{thread.entry = named});
  Observation observation{Observation::Kind::kCpu,
                          sample.time + model::Now() - wire::SteadyNow(),
                          thread.observed,
                          stack ? std::make_shared<ObservedStack>(std::move(*stack)) : in_kernel_,
                          sample.period,
                          sample.state.is_in_kernel ? "kernel" : "native"};
  if (shows_kernel_ && observation.stack != in_kernel_) {
    observation.stack->kernel = NameKernelFrames(sample.state.kernel_chain);
  }
  if (sample.counter != nullptr) {
    observation.kind = Observation::Kind::kCounter;
    observation.text = sample.counter->name;
    return out.Add(std::move(observation));
  }
  if (thread.accounted && sample.time > threads_counted_at_) *thread.accounted += sample.period;
  unweighed_.push_back(std::move(observation));
  nominal_ += sample.period;
  has_later_reading_ = false;
}

void SampleReader::Take(CpuReading reading, Observations& out) {
  ledger_.Count(reading.cpu_time);
  has_later_reading_ = true;
  // A reading lacks the time since the last tick of each thread that runs on another processor.
  if (ledger_.owed() >= nominal_ / 4) Weigh(out);
}

void SampleReader::Take(ClockChange clock, Observations& out) {
  Settle(Settling::kFinal, out);
  if (clock.kind != clock_.kind) last_.reset();
  clock_ = clock;
  ledger_ = CpuLedger(clock.interval, clock.kind == ClockChange::Kind::kProcessors);
  threads_.clear();
  if (clock.kind != ClockChange::Kind::kThreadsInUserMode || !NeedsPolling()) return;
  threads_counted_at_ = wire::SteadyNow();
  for (const pid_t id : process_.List()) {
    Find(id, "").accounted = process_.ReadRunCount(id).value_or(RunCount{}).cpu_time;
  }
}

// Without the kernel's word on its name, /proc is asked again now and then.
SampleReader::Thread& SampleReader::Find(pid_t id, const std::string& name) {
  const auto [entry, is_new] = threads_.try_emplace(id);
  Thread& thread = entry->second;
  if (is_new && clock_.NeedsPolling()) thread.accounted = 0;
  const bool is_current =
      !is_new && (name.empty() ? wire::SteadyNow() - thread.named_at < 100 * model::kMillisecond
                               : thread.os_name == name);
  if (is_current) return thread;
  thread.named_at = wire::SteadyNow();
  model::Thread described =
      name.empty()
          ? DescribeThread(process_, id)
          : model::Thread{kObservedThread | id, static_cast<uint64_t>(process_.InnerId(id)), name};
  if (is_new || (!described.os_name.empty() && described.os_name != thread.os_name)) {
    thread.os_name = described.os_name;
    thread.entry = described;
    thread.observed = std::make_shared<ObservedThread>(ObservedThread{std::move(described)});
  }
  return thread;
}

void SampleReader::Report(model::Nanos unsampled, Observations& out) {
  const model::Nanos counted = ledger_.TakeCounted();
  if (counted == 0 && unsampled == 0) return;
  CpuTally& tally = out.cpu[SamplerOf(clock_.kind)];
  tally.counted += counted;
  tally.unsampled += unsampled;
  out.cpu_position = ledger_.position();
}

void SampleReader::Weigh(Observations& out) {
  if (unweighed_.empty()) return;
  if (!has_later_reading_) ledger_.Assume(nominal_);
  const CpuLedger::Shares shares = ledger_.Weigh(nominal_);
  Report(shares.unsampled, out);
  Apportioner weights(shares.sampled, std::exchange(nominal_, 0));
  last_ = unweighed_.back();
  for (Observation& sample : unweighed_) {
    sample.weight = weights.Take(sample.weight);
    out.Add(std::move(sample));
  }
  unweighed_.clear();
}

void SampleReader::Settle(Settling settling, Observations& out) {
  if (has_later_reading_ || settling != Settling::kNone) Weigh(out);
  if (clock_.kind == ClockChange::Kind::kThreadsInUserMode && NeedsPolling()) SettleThreads(out);
  const model::Nanos owed = ledger_.owed();
  // The next sample of a thread's clock stands for a whole interval, whatever is reported now.
  const bool awaits_sample = clock_.NeedsPolling() && gets_samples();
  const bool is_due = settling == Settling::kFinal ? true
                      : !awaits_sample             ? owed >= model::kMillisecond
                      : settling == Settling::kNone
                          ? owed >= 2 * clock_.interval
                          : pacer_.MaySettle(owed, ledger_.position().value_or(0), clock_.interval);
  if (!is_due || !unweighed_.empty()) return;
  const CpuLedger::Shares shares = ledger_.Settle();
  Report(shares.unsampled + (last_ ? 0 : shares.sampled), out);
  if (!last_ || shares.sampled == 0) return;
  last_->weight = shares.sampled;
  out.Add(*last_);
}

// Without privilege no sample falls in the kernel.
void SampleReader::SettleThreads(Observations& out) {
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    Thread& thread = entry->second;
    const std::optional<RunCount> count = process_.ReadRunCount(entry->first);
    const model::Nanos owed = count && thread.accounted ? count->cpu_time - *thread.accounted : 0;
    if (owed >= 2 * clock_.interval && ledger_.owed() > nominal_) {
      const model::Nanos paid = ledger_.Pay(std::min(owed, ledger_.owed() - nominal_));
      Report(0, out);
      out.Add({Observation::Kind::kCpu, model::Now(), Find(entry->first, "").observed, in_kernel_,
               paid, "kernel"});
      thread.accounted.value() += owed;
    }
    entry = count ? std::next(entry) : threads_.erase(entry);
  }
}

}  // namespace tailfin::daemon
