#include "daemon/features/observe/sample_reader.hpp"

#include <algorithm>

#include "daemon/ingest/open_chunk.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kLongestChain = 127;  // The kernel's usual limit.

// Where the copy ends, the kernel's chain of frame pointers goes on, if it got as far. Go needs it:
// its threads change stacks.
void Extend(symbols::NativeStack& stack, const symbols::NativeStack& chain) {
  if (stack.frames.empty() || chain.frames.size() < 2) return;
  const symbols::NativeFrame& last = stack.frames.back();
  const auto is_last = [&](const symbols::NativeFrame& frame) {
    return frame.module == last.module && frame.address == last.address;
  };
  // In a recursion, the same call as many times down.
  auto joint = chain.frames.begin();
  for (auto times = std::ranges::count_if(stack.frames, is_last); times > 0; --times) {
    joint = std::find_if(joint, chain.frames.end(), is_last);
    if (joint++ == chain.frames.end()) return;
  }
  if (joint == chain.frames.begin() + 1 && !(last.module && last.module->is_go())) return;
  stack.frames.insert(stack.frames.end(), joint, chain.frames.end());
  const auto& root = stack.frames.back().module;
  stack.truncated = chain.truncated || !root || !root->is_go();
}

}  // namespace

bool SampleReader::NeedsPolling() const {
  return clock_.NeedsPolling() && program_.state == Program::State::kRunning;
}

void SampleReader::Read(bool settles, Observations& out) {
  // First, since the clock goes with the process. A sample that comes after it is not owed yet.
  const auto cpu_time = NeedsPolling() ? ReadCpuTime(program_.pid()) : std::nullopt;
  const Program::Taken taken = program_.Take();
  out.lost += taken.lost;
  for (const Program::Arrival& arrival : taken.arrivals) {
    std::visit([&](const auto& item) { Take(item, out); }, arrival);
  }
  if (cpu_time) cpu_time_ = std::max(cpu_time_, *cpu_time);
  if (settles) Weigh(std::nullopt, out);
  if (const model::Nanos now = wire::SteadyNow(); settles || now >= next_settling_) {
    next_settling_ =
        now + std::max<model::Nanos>(model::kSecond, threads_.size() * model::kMillisecond);
    if (settles || clock_.NeedsPolling()) Settle(program_.state != Program::State::kRunning, out);
    if (clock_.NeedsPolling()) return;
    std::erase_if(threads_, [&](const auto& entry) {
      return now - entry.second.last_sample > 10 * model::kSecond;
    });
  }
}

void SampleReader::Take(const QueuedSample& sample, Observations& out) {
  Thread& thread = Find(sample.thread, sample.thread_name);
  thread.last_sample = sample.time;
  Observation observation{Observation::Kind::kCpu, sample.time + model::Now() - wire::SteadyNow(),
                          thread.observed,         Unwind(sample),
                          sample.period,           sample.state.is_in_kernel ? "kernel" : "native"};
  if (sample.counter != nullptr) {
    observation.kind = Observation::Kind::kCounter;
    observation.text = sample.counter->name;
  } else if (clock_.kind == ClockChange::Kind::kProcessors) {
    return unweighed_.push_back(std::move(observation));
  } else {
    if (thread.accounted && sample.time > threads_counted_at_) *thread.accounted += sample.period;
    if (accounted_) *accounted_ += sample.period;
  }
  out.Add(std::move(observation));
}

void SampleReader::Take(CpuReading reading, Observations& out) {
  if (clock_.kind == ClockChange::Kind::kProcessors) return Weigh(reading.cpu_time, out);
  cpu_time_ = std::max(cpu_time_, reading.cpu_time);
  if (!accounted_) accounted_ = reading.cpu_time;
}

void SampleReader::Take(ClockChange clock, Observations& out) {
  Weigh(std::nullopt, out);
  Settle(false, out);
  clock_ = clock;
  ledger_ = CpuLedger(clock.interval);
  accounted_.reset();
  threads_.clear();
  if (clock.kind != ClockChange::Kind::kThreadsInUserMode || !NeedsPolling()) return;
  threads_counted_at_ = wire::SteadyNow();
  for (const pid_t id : process_.List()) {
    Find(id, "").accounted = process_.ReadRunCount(id).value_or(RunCount{}).cpu_time;
  }
}

std::shared_ptr<ObservedStack> SampleReader::Unwind(const QueuedSample& sample) {
  const perf::Sample& state = sample.state;
  if (!state.registers) return in_kernel_;
  unwinder_.UseCode(sample.code);
  // During an exec the registers are still those of the last program.
  if (state.is_in_kernel && sample.code && !unwinder_.IsCode(state.registers->pc))
    return in_kernel_;
  if (state.is_32_bit) {
    symbols::NativeStack stack = unwinder_.Locate(state.chain);
    // Our vDSO stands in for every process's, but a 32-bit one has another.
    for (symbols::NativeFrame& frame : stack.frames) {
      if (frame.module && frame.module->path() == "[vdso]") frame = {};
    }
    stack.truncated |= state.chain.size() >= kLongestChain;
    return std::make_shared<ObservedStack>(ObservedStack{std::move(stack)});
  }
  bool is_deep = false;
  symbols::NativeStack stack =
      unwinder_.UnwindCopy(*state.registers, state.stack, {sample.thread, sample.time, &is_deep});
  if (is_deep) program_.last_deep_stack = sample.time;
  if (stack.truncated && stack.frames.size() < wire::kMaxFrames) {
    symbols::NativeStack by_pointers = unwinder_.Locate(state.chain);
    by_pointers.truncated |= state.chain.size() >= kLongestChain;
    Extend(stack, by_pointers);
  }
  return std::make_shared<ObservedStack>(ObservedStack{std::move(stack)});
}

// Without the kernel's word on its name, /proc is asked again now and then.
SampleReader::Thread& SampleReader::Find(pid_t id, const std::string& name) {
  const auto [entry, is_new] = threads_.try_emplace(id);
  Thread& thread = entry->second;
  if (is_new && clock_.NeedsPolling()) thread.accounted = 0;
  const bool is_current =
      !is_new && (name.empty() ? wire::SteadyNow() - thread.named_at < 100 * model::kMillisecond
                               : thread.observed->entry.os_name == name);
  if (is_current) return thread;
  thread.named_at = wire::SteadyNow();
  model::Thread described =
      name.empty()
          ? DescribeThread(process_, id)
          : model::Thread{kObservedThread | id, static_cast<uint64_t>(process_.InnerId(id)), name};
  if (is_new ||
      (!described.os_name.empty() && described.os_name != thread.observed->entry.os_name)) {
    thread.observed = std::make_shared<ObservedThread>(ObservedThread{std::move(described)});
  }
  return thread;
}

void SampleReader::Weigh(std::optional<model::Nanos> cpu_time, Observations& out) {
  if (clock_.kind != ClockChange::Kind::kProcessors) return;
  model::Nanos nominal = 0;
  for (const Observation& sample : unweighed_) nominal += sample.weight;
  const CpuLedger::Shares shares = ledger_.Weigh(nominal, cpu_time);
  for (Observation& sample : unweighed_) {
    sample.weight = shares.sampled / std::ssize(unweighed_);
    if (&sample == &unweighed_.back()) last_ = sample;
    out.Add(std::move(sample));
  }
  unweighed_.clear();
  out.AddUnsampled(shares.unsampled);
}

// A thread that ends within its first interval has no sample of its own clock.
void SampleReader::Settle(bool is_final, Observations& out) {
  if (clock_.kind == ClockChange::Kind::kProcessors) {
    const CpuLedger::Shares shares = ledger_.Settle();
    out.AddUnsampled(shares.unsampled + (last_ ? 0 : shares.sampled));
    if (!last_ || shares.sampled == 0) return;
    last_->weight = shares.sampled;
    return out.Add(*last_);
  }
  if (!clock_.NeedsPolling() || !accounted_) return;
  if (clock_.kind == ClockChange::Kind::kThreadsInUserMode && !is_final) SettleThreads(out);
  const bool has_next_sample = !is_final && clock_.kind != ClockChange::Kind::kDenied;
  const model::Nanos owed = cpu_time_ - *accounted_;
  if (owed < (has_next_sample ? 2 * clock_.interval : model::kMillisecond)) return;
  out.AddUnsampled(owed);
  *accounted_ += owed;
}

// Without privilege no sample falls in the kernel.
void SampleReader::SettleThreads(Observations& out) {
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    Thread& thread = entry->second;
    const std::optional<RunCount> count = process_.ReadRunCount(entry->first);
    const model::Nanos owed = count && thread.accounted ? count->cpu_time - *thread.accounted : 0;
    if (owed >= 2 * clock_.interval) {
      out.Add({Observation::Kind::kCpu, model::Now(), Find(entry->first, "").observed, in_kernel_,
               owed, "kernel"});
      accounted_.value() += owed;
      thread.accounted.value() += owed;
    }
    entry = count ? std::next(entry) : threads_.erase(entry);
  }
}

}  // namespace tailfin::daemon
