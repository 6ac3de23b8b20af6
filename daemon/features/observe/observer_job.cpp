#include "daemon/features/observe/observer_job.hpp"

#include "daemon/ingest/open_chunk.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// A process's CPU time goes with it, so at most this much of the end can go uncounted.
constexpr model::Nanos kCpuTimePollInterval = 50 * model::kMillisecond;
// After this long without a sample, the memory that only makes walks faster is given back.
constexpr model::Nanos kTimeToKeepCaches = 5 * model::kSecond;

std::shared_ptr<ObservedThread> ThreadOf(const CrashedThread& thread) {
  const auto id = static_cast<uint32_t>(thread.id);
  return std::make_shared<ObservedThread>(ObservedThread{{kObservedThread | id, id, thread.name}});
}

ObservedFault DescribeFault(const Fault& fault, const symbols::ProcessUnwinder& unwinder) {
  const auto stack_of = [&](const CrashedThread& thread) {
    symbols::NativeStack stack = unwinder.Describe(thread.frames);
    stack.truncated = thread.is_truncated;
    return std::make_shared<ObservedStack>(ObservedStack{std::move(stack)});
  };
  ObservedFault observed{fault.signal, ThreadOf(fault.thread), stack_of(fault.thread)};
  for (const CrashedThread& other : fault.other_threads) {
    observed.other_threads.push_back({ThreadOf(other), stack_of(other), other.state});
  }
  return observed;
}

}  // namespace

ObserverJob::ObserverJob(symbols::TargetFiles files, std::shared_ptr<Hub> hub,
                         std::shared_ptr<Program> program)
    : files_(std::move(files)),
      hub_(std::move(hub)),
      program_(std::move(program)),
      process_(files_.pid()) {}

void ObserverJob::Listen() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(orders_.reads_queue, true)) return;
  }
  program_->Listen([weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      const std::lock_guard lock(self->mutex_);
      self->WakeLocked();
    }
  });
}

void ObserverJob::SetWall(std::shared_ptr<WallSampler> wall) {
  const std::lock_guard lock(mutex_);
  if (wall == orders_.wall) return;
  const bool is_first = !job_;
  orders_.wall = std::move(wall);
  if (!is_first || !orders_.wall) return WakeLocked();
  MakeJob();
  job_->WakeAt(orders_.wall->next_round());
}

void ObserverJob::RouseWall(bool reports_all) {
  const std::lock_guard lock(mutex_);
  if (!orders_.wall) return;
  is_wall_roused_ = true;
  orders_.reports_waits |= reports_all;
  if (is_wall_dormant_ || reports_all) job_->Wake();
}

void ObserverJob::HoldModules() {
  if (wire::SteadyNow() - program_->birth().time < model::kSecond / 2) return;
  const std::shared_ptr<const symbols::CodeMap> code = program_->code();
  const std::lock_guard lock(mutex_);
  if (held_code_ && !held_code_->owner_before(code) && !code.owner_before(*held_code_)) return;
  held_code_ = code;
  orders_.holds_modules = true;
  WakeLocked();
}

bool ObserverJob::RequestSettling(SampleReader::Settling settling, bool has_ended,
                                  std::optional<Fault> fault) {
  const std::lock_guard lock(mutex_);
  if (!has_run_ && !is_woken_ && !fault && (has_ended || !orders_.wall)) {
    if (!orders_.reads_queue) return false;
    // Most short programs have no sample, and counting their time needs no file and so no job.
    if (const std::optional<Program::Taken> taken = program_->TakeIfSimple()) {
      if (!reader_) reader_.emplace(*program_, process_, files_.owner() == 0);
      reader_->Read(*taken, settling, ready_);
      return false;
    }
  }
  orders_.settling = settling;
  if (fault) orders_.fault = std::move(fault);
  ++orders_.settlings;
  WakeLocked();
  return true;
}

bool ObserverJob::HasSettled() {
  const std::lock_guard lock(mutex_);
  return settlings_done_ == orders_.settlings;
}

void ObserverJob::CountUnreadAsLost() {
  const Program::Taken unread = program_->Take();
  const std::lock_guard lock(mutex_);
  ready_.lost +=
      1 + unread.lost + std::ranges::count_if(unread.arrivals, [](const Program::Arrival& arrival) {
        return std::holds_alternative<QueuedSample>(arrival);
      });
}

void ObserverJob::AddNotice(const std::string& message) {
  const std::lock_guard lock(mutex_);
  ready_.notices.push_back(message);
}

Observations ObserverJob::TakeObservations() {
  const std::lock_guard lock(mutex_);
  return std::exchange(ready_, {});
}

// A run that hangs in a file keeps this object alive.
void ObserverJob::MakeJob() {
  job_ = std::make_shared<Job>(WorkerPool::ForProcessFiles(), [weak = weak_from_this()] {
    const std::shared_ptr<ObserverJob> self = weak.lock();
    return self ? self->Run() : Job::kNever;
  });
}

void ObserverJob::WakeLocked() {
  if (!job_) MakeJob();
  is_woken_ = true;
  job_->Wake();
}

model::Nanos ObserverJob::Run() {
  std::unique_lock lock(mutex_);
  const Orders orders = orders_;
  const bool settles = orders.settlings != settlings_done_;
  orders_.fault.reset();
  orders_.holds_modules = orders_.reports_waits = is_wall_roused_ = is_wall_dormant_ = false;
  has_run_ = true;
  if (std::exchange(is_woken_, false)) last_woken_ = wire::SteadyNow();
  lock.unlock();

  Observations found;
  model::Nanos next = Job::kNever;
  try {
    next = Work(orders, settles, found);
  } catch (const std::exception& error) {
    LogWarning("samples from outside are lost", {{"pid", files_.pid()}, {"cause", error.what()}});
    ++found.lost;
  }
  if (wall_) last_woken_ = std::max(last_woken_, wall_->last_walk());
  if (wire::SteadyNow() < last_woken_ + kTimeToKeepCaches) {
    next = std::min(next, last_woken_ + kTimeToKeepCaches);
  } else if (unwinder_) {
    unwinder_->DropCaches();
  }

  lock.lock();
  ready_.TakeFrom(found);
  settlings_done_ = orders.settlings;
  is_wall_dormant_ = wall_ && wall_->is_dormant() && !is_wall_roused_;
  const bool samples_waits =
      wall_ && !is_wall_dormant_ && program_->state == Program::State::kRunning;
  return samples_waits ? std::min(next, wall_->next_round()) : next;
}

// An idle process is asked less and less often, provided that its first sample will wake this job.
void ObserverJob::PollCpuTime() {
  const model::Nanos now = wire::SteadyNow();
  const bool is_due = now >= next_poll_;
  if (!is_due && poll_interval_ == kCpuTimePollInterval) return;
  const bool may_slow_down = !run_detector_.HasRun() && reader_->gets_samples();
  poll_interval_ =
      may_slow_down ? std::min(2 * poll_interval_, model::kSecond) : kCpuTimePollInterval;
  next_poll_ = now + poll_interval_;
  hub_->Flush(*program_);
}

model::Nanos ObserverJob::Work(const Orders& orders, bool settles, Observations& found) {
  if (!unwinder_)
    unwinder_.emplace(symbols::ModuleStore::Shared(), files_, symbols::ProcessUnwinder::Lazily());
  if (!reader_) reader_.emplace(*program_, process_, files_.owner() == 0);
  if (!walker_) reader_->UseWalker(walker_.emplace(*program_, *unwinder_, runtimes_));
  if (reader_->NeedsPolling()) PollCpuTime();
  if (orders.reads_queue) {
    reader_->Read(program_->Take(), settles ? orders.settling : SampleReader::Settling::kNone,
                  found);
  }

  if (orders.holds_modules || orders.fault) unwinder_->UseCode(program_->code());
  if (orders.fault) found.fault = DescribeFault(*orders.fault, *unwinder_);
  SampleWaits(orders, settles, found);
  return reader_->NeedsPolling() ? next_poll_ : Job::kNever;
}

void ObserverJob::SampleWaits(const Orders& orders, bool settles, Observations& found) {
  using Reporting = WallSampler::Reporting;
  const auto unwinder = [this]() -> symbols::ProcessUnwinder& {
    unwinder_.value().UseCode(program_->code());
    return unwinder_.value();
  };
  // After an exec the threads are another program's.
  const bool runs = program_->state == Program::State::kRunning;
  const Reporting all = runs ? Reporting::kAll : Reporting::kFinal;
  if (wall_ && wall_ != orders.wall) wall_->Round(unwinder, all, found);
  wall_ = orders.wall;
  if (!wall_) return;
  if (settles || orders.reports_waits || !runs) return wall_->Round(unwinder, all, found);
  if (wire::SteadyNow() >= wall_->next_round()) wall_->Round(unwinder, Reporting::kAsDue, found);
}

}  // namespace tailfin::daemon
