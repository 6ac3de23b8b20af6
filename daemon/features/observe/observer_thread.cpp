#include "daemon/features/observe/observer_thread.hpp"

#include <thread>

#include "daemon/ingest/open_chunk.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// A process's CPU time goes with it, so at most this much of the end can go uncounted.
constexpr model::Nanos kCpuTimePollInterval = 50 * model::kMillisecond;
constexpr std::chrono::seconds kLongestIdleness{5};

}  // namespace

ObserverThread::ObserverThread(symbols::TargetFiles files, std::shared_ptr<Hub> hub,
                               std::shared_ptr<Program> program)
    : files_(std::move(files)),
      hub_(std::move(hub)),
      program_(std::move(program)),
      process_(files_.pid()) {}

void ObserverThread::Listen() {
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

void ObserverThread::SetWall(std::shared_ptr<WallSampler> wall) {
  const std::lock_guard lock(mutex_);
  if (wall == orders_.wall) return;
  orders_.wall = std::move(wall);
  WakeLocked();
}

void ObserverThread::HoldModules() {
  if (wire::SteadyNow() - program_->birth().time < model::kSecond / 2) return;
  const std::shared_ptr<const symbols::CodeMap> code = program_->code();
  const std::lock_guard lock(mutex_);
  if (held_code_ && !held_code_->owner_before(code) && !code.owner_before(*held_code_)) return;
  held_code_ = code;
  orders_.holds_modules = true;
  WakeLocked();
}

void ObserverThread::Settle(std::chrono::milliseconds patience, bool is_final,
                            std::optional<Fault> fault) {
  const bool has_arrivals = program_->NeedsReader();
  std::unique_lock lock(mutex_);
  if (!has_ever_run_ && !fault && !(has_arrivals && orders_.reads_queue)) return;
  // One that has not answered the last time is stuck in a file.
  if (settlings_done_ != orders_.settlings)
    patience = std::min(patience, std::chrono::milliseconds(is_final ? 1000 : 20));
  if (fault) orders_.fault = std::move(fault);
  const uint64_t asked = ++orders_.settlings;
  WakeLocked();
  if (settled_.wait_for(lock, patience, [&] { return settlings_done_ >= asked; }) || !is_final)
    return;
  lock.unlock();
  const Program::Taken unread = program_->Take();
  lock.lock();
  ready_.lost +=
      1 + unread.lost + std::ranges::count_if(unread.arrivals, [](const Program::Arrival& arrival) {
        return std::holds_alternative<QueuedSample>(arrival);
      });
}

void ObserverThread::Stop() {
  const std::lock_guard lock(mutex_);
  stops_ = true;
  woken_.notify_one();
}

void ObserverThread::AddNotice(const std::string& message) {
  const std::lock_guard lock(mutex_);
  ready_.notices.push_back(message);
}

Observations ObserverThread::TakeObservations() {
  const std::lock_guard lock(mutex_);
  return std::exchange(ready_, {});
}

void ObserverThread::GiveBack(const Observations& taken) {
  const std::lock_guard lock(mutex_);
  ready_.lost += taken.lost + taken.samples.size();
  if (taken.fault) ready_.fault = taken.fault;
}

void ObserverThread::WakeLocked() {
  has_work_ = true;
  if (is_running_ || stops_) return woken_.notify_one();
  try {
    std::thread([self = shared_from_this()] { self->Run(); }).detach();
    is_running_ = has_ever_run_ = true;
  } catch (const std::system_error& error) {
    LogWarning("samples from outside must wait", {{"pid", files_.pid()}, {"cause", error.what()}});
  }
}

void ObserverThread::Run() {
  std::unique_lock lock(mutex_);
  while (!stops_) {
    const Orders orders = orders_;
    const bool settles = orders.settlings != settlings_done_;
    orders_.fault.reset();
    has_work_ = orders_.holds_modules = false;
    lock.unlock();

    Observations found;
    std::optional<model::Nanos> pause;
    try {
      pause = Work(orders, settles, found);
    } catch (const std::exception& error) {
      LogWarning("samples from outside are lost", {{"pid", files_.pid()}, {"cause", error.what()}});
    }

    lock.lock();
    ready_.TakeFrom(found);
    settlings_done_ = orders.settlings;
    settled_.notify_all();
    const bool is_woken =
        woken_.wait_for(lock, pause ? std::chrono::nanoseconds(*pause) : kLongestIdleness,
                        [&] { return has_work_ || stops_; });
    if (!is_woken && !pause) break;
  }
  is_running_ = false;
}

std::optional<model::Nanos> ObserverThread::Work(const Orders& orders, bool settles,
                                                 Observations& found) {
  if (!unwinder_)
    unwinder_.emplace(symbols::ModuleStore::Shared(), files_, symbols::ProcessUnwinder::Lazily());
  if (!reader_) reader_.emplace(*program_, process_, *unwinder_);
  if (reader_->NeedsPolling() && wire::SteadyNow() >= next_poll_) {
    next_poll_ = wire::SteadyNow() + kCpuTimePollInterval;
    hub_->Flush(*program_);  // Samples that are still in a ring would seem to be missing.
  }
  if (orders.reads_queue) reader_->Read(settles, found);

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

  model::Nanos next = reader_->NeedsPolling() ? next_poll_ : INT64_MAX;
  if (wall_ && runs) next = std::min(next, wall_->next_round());
  if (next == INT64_MAX) return std::nullopt;
  return std::max<model::Nanos>(next - wire::SteadyNow(), 0);
}

}  // namespace tailfin::daemon
