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
  orders_.wall = std::move(wall);
  WakeLocked();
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

bool ObserverJob::RequestSettling(SampleReader::Settling settling, std::optional<Fault> fault) {
  const std::lock_guard lock(mutex_);
  if (!job_ && !fault) {
    if (!orders_.reads_queue) return false;
    // Most short programs have no sample, and counting their time needs no file and so no job.
    if (const std::optional<Program::Taken> taken = program_->TakeIfSimple()) {
      if (!reader_) reader_.emplace(*program_, process_);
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

void ObserverJob::WakeLocked() {
  if (!job_) {
    // A run that hangs in a file keeps this object alive.
    job_ = std::make_shared<Job>(WorkerPool::ForProcessFiles(), [weak = weak_from_this()] {
      const std::shared_ptr<ObserverJob> self = weak.lock();
      return self ? self->Run() : Job::kNever;
    });
  }
  is_woken_ = true;
  job_->Wake();
}

model::Nanos ObserverJob::Run() {
  std::unique_lock lock(mutex_);
  const Orders orders = orders_;
  const bool settles = orders.settlings != settlings_done_;
  orders_.fault.reset();
  orders_.holds_modules = false;
  if (std::exchange(is_woken_, false) || orders.wall) last_woken_ = wire::SteadyNow();
  lock.unlock();

  Observations found;
  model::Nanos next = Job::kNever;
  try {
    next = Work(orders, settles, found);
  } catch (const std::exception& error) {
    LogWarning("samples from outside are lost", {{"pid", files_.pid()}, {"cause", error.what()}});
    ++found.lost;
  }
  if (wire::SteadyNow() < last_woken_ + kTimeToKeepCaches) {
    next = std::min(next, last_woken_ + kTimeToKeepCaches);
  } else if (unwinder_) {
    unwinder_->DropCaches();
  }

  lock.lock();
  ready_.TakeFrom(found);
  settlings_done_ = orders.settlings;
  return next;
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
  if (!reader_) reader_.emplace(*program_, process_);
  reader_->UseUnwinder(*unwinder_);
  if (reader_->NeedsPolling()) PollCpuTime();
  if (orders.reads_queue) {
    reader_->Read(program_->Take(), settles ? orders.settling : SampleReader::Settling::kNone,
                  found);
  }

  const bool runs = program_->state == Program::State::kRunning;
  const bool is_wall_due =
      orders.wall && (settles || wire::SteadyNow() >= orders.wall->next_round());
  if (orders.holds_modules || orders.fault || is_wall_due) unwinder_->UseCode(program_->code());
  if (orders.fault) {
    const Fault& fault = *orders.fault;
    symbols::NativeStack stack = unwinder_->Describe(fault.frames);
    stack.truncated = fault.is_truncated;
    const auto thread = static_cast<uint32_t>(fault.thread);
    found.fault = {fault.signal,
                   std::make_shared<ObservedThread>(
                       ObservedThread{{kObservedThread | thread, thread, fault.thread_name}}),
                   std::make_shared<ObservedStack>(ObservedStack{std::move(stack)})};
  }
  if (wall_ && wall_ != orders.wall) wall_->Round(*unwinder_, true, found);
  wall_ = orders.wall;
  if (is_wall_due && (runs || settles)) wall_->Round(*unwinder_, settles, found);

  model::Nanos next = reader_->NeedsPolling() ? next_poll_ : Job::kNever;
  if (wall_ && runs) next = std::min(next, wall_->next_round());
  return next;
}

}  // namespace tailfin::daemon
