#include "daemon/observe/perf_sampler.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "daemon/observe/perf_registers.hpp"
#include "format/base/error.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

using perf::Take;

constexpr uint32_t kStackCopy = 16 << 10;
constexpr size_t kLongestChain = 127;  // The kernel's usual limit.

std::string Explain(int error) {
  const std::string reason = strerror(error);
  if (error == ENOENT || error == EOPNOTSUPP) {
    return "this machine has no such counter; page-faults works everywhere";
  }
  if (error == EMFILE) return reason + "; raise `ulimit -n` for the daemon";
  return reason +
         "; allow perf_event_open in kernel.perf_event_paranoid (2 or less) and seccomp, and run "
         "the daemon as the process's user";
}

bool IsDense(const PerfPlan& plan) {
  return plan.counter != nullptr || plan.cpu_interval < 5 * model::kMillisecond;
}

// TakeSample must read just the parts that `sample_type` asks for.
perf_event_attr AttributesOf(const PerfPlan& plan, bool is_clock) {
  perf_event_attr attributes{};
  attributes.type = is_clock ? uint32_t{PERF_TYPE_SOFTWARE} : plan.counter->type;
  attributes.config = is_clock ? uint64_t{PERF_COUNT_SW_CPU_CLOCK} : plan.counter->config;
  attributes.sample_period = is_clock ? plan.cpu_interval : plan.counter_period;
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                           PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = perf::kWalkRegisters;
  attributes.sample_stack_user = kStackCopy;
  attributes.exclude_hv = attributes.exclude_callchain_kernel = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.wakeup_events = IsDense(plan) ? 16 : 8;
  return attributes;
}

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

PerfSampler::PerfSampler(const ProcessThreads& process, const PerfPlan& plan)
    : process_(process),
      plan_(plan),
      in_kernel_(std::make_shared<ObservedStack>(ObservedStack{{}, "[kernel]"})),
      not_sampled_(std::make_shared<ObservedStack>(ObservedStack{{}, "[not sampled]"})) {}

void PerfSampler::AddAllThreads() {
  has_all_threads_ = clock_getcpuclockid(process_.pid(), &process_clock_) == 0;
  if (!has_all_threads_) return;
  process_time_ = process_accounted_ = wire::ReadNanos(process_clock_);
  // A thread may start another before it has events to pass on.
  for (size_t round = 0, known = 0; round < 3 && (round == 0 || known != threads_.size());
       ++round) {
    known = threads_.size();
    for (const pid_t id : process_.List()) AddThread(id);
  }
}

void PerfSampler::AddThread(pid_t id) {
  Thread& thread = Find(id);
  if (std::exchange(thread.sampled_through, id) == id) return;
  thread.accounted = process_.ReadRunCount(id).value_or(RunCount{}).cpu_time;
  if (plan_.cpu_interval != 0) Open(id, true);
  if (plan_.counter != nullptr) Open(id, false);
}

void PerfSampler::Open(pid_t id, bool is_clock) {
  perf_event_attr attributes = AttributesOf(plan_, is_clock);
  attributes.inherit = attributes.inherit_thread = has_all_threads_;
  for (const int processor : processors_) {
    attributes.exclude_kernel = !is_clock || !sees_kernel_;
    Descriptor event = perf::OpenEvent(attributes, id, processor);
    if (!event && errno == EACCES && attributes.exclude_kernel == 0) {
      sees_kernel_ = false;
      attributes.exclude_kernel = 1;
      event = perf::OpenEvent(attributes, id, processor);
    }
    if (!event && errno == ESRCH) return;
    if (!event) {
      const int error = errno;
      const std::string what =
          is_clock ? "be sampled" : fmt::format("count {}", plan_.counter->name);
      const std::string problem =
          fmt::format("{} cannot {} from outside: {}", error == EMFILE ? "some threads" : "threads",
                      what, Explain(error));
      if (events_.empty()) throw Error(problem);
      if (std::ranges::count(notices_, problem) == 0) notices_.push_back(problem);
      return;
    }
    Keep(std::move(event), processor, {id, is_clock});
  }
}

// All events of a processor write to the ring of its first.
void PerfSampler::Keep(Descriptor event, int processor, Source source) {
  uint64_t event_id = 0;
  ioctl(event.get(), PERF_EVENT_IOC_ID, &event_id);
  sources_[event_id] = source;
  if (const auto output = outputs_.find(processor); output != outputs_.end()) {
    ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, output->second.event);
  } else {
    const size_t ring_size = IsDense(plan_) ? 4 << 20 : 512 << 10;
    outputs_.emplace(processor,
                     Output{event.get(), std::make_unique<perf::Ring>(event, ring_size)});
    watched_.push_back({event.get(), POLLIN, 0});
  }
  events_.push_back(std::move(event));
}

PerfSampler::Thread& PerfSampler::Find(pid_t id) {
  Thread& thread = threads_[id];
  if (!thread.observed)
    thread.observed = std::make_shared<ObservedThread>(ObservedThread{process_.Describe(id)});
  return thread;
}

void PerfSampler::Drain(symbols::ProcessUnwinder& unwinder, bool settles, Observations& out) {
  // Each time, since the clock goes with the process.
  if (has_all_threads_) process_time_ = std::max(process_time_, wire::ReadNanos(process_clock_));
  for (auto& [processor, output] : outputs_) {
    output.ring->Drain([&](const perf_event_header& header, std::string_view body) {
      if (header.type == PERF_RECORD_SAMPLE) TakeSample(header, body, unwinder, out);
      if (header.type == PERF_RECORD_LOST) out.lost += Take<std::array<uint64_t, 2>>(body)[1];
    });
  }
  if (const model::Nanos now = wire::SteadyNow(); settles || now >= next_settling_) {
    next_settling_ =
        now + std::max<model::Nanos>(model::kSecond, threads_.size() * model::kMillisecond);
    Settle(out);
  }
}

void PerfSampler::TakeSample(const perf_event_header& header, std::string_view body,
                             symbols::ProcessUnwinder& unwinder, Observations& out) {
  const pid_t id = Take<std::array<pid_t, 2>>(body)[1];
  const model::Nanos time = Take<model::Nanos>(body) + model::Now() - wire::SteadyNow();
  const Source source = sources_[Take<uint64_t>(body)];
  Thread& thread = Find(id);
  // One that started while the events were being opened may have inherited some, and have its own.
  if (thread.sampled_through == 0) thread.sampled_through = source.first_thread;
  if (thread.sampled_through != source.first_thread) return;

  std::vector<uint64_t> chain;
  for (auto count = Take<uint64_t>(body); count > 0; --count) {
    if (const auto address = Take<uint64_t>(body); address < PERF_CONTEXT_MAX)
      chain.push_back(address);
  }
  std::shared_ptr<ObservedStack> stack = in_kernel_;
  if (Take<uint64_t>(body) != PERF_SAMPLE_REGS_ABI_NONE) {
    const wire::Registers registers = perf::TakeRegisters(body);
    const auto room = Take<uint64_t>(body);
    std::string_view rest = body.substr(std::min(room, body.size()));
    stack = std::make_shared<ObservedStack>(
        ObservedStack{unwinder.UnwindCopy(registers, body.substr(0, Take<uint64_t>(rest)))});
    if (stack->native.truncated) {
      symbols::NativeStack by_pointers = unwinder.Locate(chain);
      by_pointers.truncated |= chain.size() >= kLongestChain;
      Extend(stack->native, by_pointers);
    }
  }
  if (!source.is_clock) {
    return out.Add({Observation::Kind::kCounter, time, thread.observed, std::move(stack),
                    plan_.counter_period, plan_.counter->name});
  }
  thread.accounted += plan_.cpu_interval;
  process_accounted_ += plan_.cpu_interval;
  const bool is_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  out.Add({Observation::Kind::kCpu, time, thread.observed, std::move(stack), plan_.cpu_interval,
           is_kernel ? "kernel" : "native"});
}

// Without privilege no sample falls in the kernel, and a thread that ends within its first interval
// has none at all.
void PerfSampler::Settle(Observations& out) {
  const model::Nanos least = 2 * plan_.cpu_interval;
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    auto& [id, thread] = *entry;
    const std::optional<RunCount> count = process_.ReadRunCount(id);
    const model::Nanos owed = count ? count->cpu_time - thread.accounted : 0;
    if (least != 0 && owed >= least) {
      if (!sees_kernel_) {
        out.Add(
            {Observation::Kind::kCpu, model::Now(), thread.observed, in_kernel_, owed, "kernel"});
        process_accounted_ += owed;
      }
      thread.accounted += owed;
    }
    // A thread names itself as it starts, perhaps after its first sample.
    model::Thread now = process_.Describe(id);
    const bool has_ended = now.os_name.empty() && !count;
    if (!has_ended)
      thread.observed = std::make_shared<ObservedThread>(ObservedThread{std::move(now)});
    entry = has_ended ? threads_.erase(entry) : std::next(entry);
  }
  if (const model::Nanos owed = process_time_ - process_accounted_; least != 0 && owed >= least) {
    out.Add({Observation::Kind::kCpu, model::Now(), nullptr, not_sampled_, owed, "native"});
    process_accounted_ += owed;
  }
}

}  // namespace tailfin::daemon
