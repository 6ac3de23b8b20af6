#include "daemon/ingest/stream_recorder.hpp"

#include <fmt/core.h>

#include "daemon/ingest/live_objects.hpp"
#include "daemon/ingest/namer.hpp"
#include "daemon/log.hpp"

namespace tailfin::daemon {
namespace {

model::Nanos SteadyNow() { return wire::ReadNanos(CLOCK_MONOTONIC); }

}  // namespace

StreamRecorder::StreamRecorder(Repository& repository, const StoredStream& stream,
                               bool keeps_journal, std::shared_ptr<const SharedMemory> memory,
                               std::vector<std::shared_ptr<Contributor>> contributors)
    : repository_(repository),
      process_(stream.identity.process),
      memory_(std::move(memory)),
      definitions_(keeps_journal ? stream.JournalPath() : "",
                   memory_ ? memory_->header().epoch.load() : 0,
                   repository.AccountOf(stream.identity.owner)),
      series_(repository, process_, definitions_),
      doorbell_(memory_ ? memory_->header().doorbell : own_doorbell_),
      doorbell_level_(memory_ ? memory_->layout().doorbell_level() : 1) {
  series_.contributors = std::move(contributors);
  if (memory_)
    drainer_.emplace(*memory_, series_, repository, process_.stream, stream.LastSerial());
  thread_ = std::thread([this] { Run(); });
}

StreamRecorder::~StreamRecorder() {
  {
    const std::lock_guard lock(mutex_);
    orders_.stop = true;
  }
  Wake();
  thread_.join();
}

void StreamRecorder::Flush(FlushOrder order) {
  std::unique_lock lock(mutex_);
  if (has_ended_) {
    lock.unlock();
    return order.done({});
  }
  orders_.flushes.push_back(std::move(order));
  Wake();
}

void StreamRecorder::End(model::Nanos time, Moment moment, std::function<void()> done) {
  const std::lock_guard lock(mutex_);
  orders_.end_time = time;
  orders_.end_moment = moment;
  orders_.ended = std::move(done);
  Wake();
}

void StreamRecorder::Wake() {
  doorbell_.store(doorbell_level_);
  syscall(SYS_futex, &doorbell_, FUTEX_WAKE, 1);
}

void StreamRecorder::Sleep(model::Nanos duration) {
  const timespec deadline = wire::ToTimespec(SteadyNow() + duration);
  for (uint32_t level = 0; (level = doorbell_) < doorbell_level_;) {
    if (syscall(SYS_futex, &doorbell_, FUTEX_WAIT_BITSET, level, &deadline, nullptr,
                FUTEX_BITSET_MATCH_ANY) != 0 &&
        errno == ETIMEDOUT) {
      break;
    }
  }
  doorbell_ = 0;
}

void StreamRecorder::Run() {
  rotate_at_ = SteadyNow() + repository_.limits().rotate;
  for (;;) {
    Sleep(std::clamp<model::Nanos>(rotate_at_ - SteadyNow(), 0, model::kSecond));
    std::unique_lock lock(mutex_);
    const Orders orders = orders_;
    orders_.flushes.clear();
    lock.unlock();

    // A chunk that was evicted or deleted fails once, and the next one takes its events.
    Flushed flushed;
    std::string problem = Attempt([&] { flushed = Cycle(orders); });
    if (!problem.empty()) problem = Attempt([&] { flushed = Cycle(orders); });
    flushed.problem = problem;
    series_.open_calls = {};
    if (std::exchange(last_problem_, problem) != problem && !problem.empty()) {
      LogWarning(fmt::format("process {}: {}", process_.pid, problem));
    }
    const bool ends = orders.end_time && problem.empty();
    if (ends) repository_.EndStream(process_.stream, *orders.end_time);
    for (const FlushOrder& order : orders.flushes) {
      if (order.visit && !ends) order.visit(definitions_);
      order.done(flushed);
    }
    if (ends) {
      lock.lock();
      has_ended_ = true;
      const std::vector<FlushOrder> late = std::exchange(orders_.flushes, {});
      lock.unlock();
      for (const FlushOrder& order : late) order.done({});
      orders.ended();
    }
    if (ends || orders.stop) return;
    // A full pool keeps the doorbell ringing.
    if (!problem.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

std::string StreamRecorder::Attempt(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const std::exception& error) {
    series_.Abandon();
    return error.what();
  }
}

void StreamRecorder::AwaitContributors(ChunkSeries& series) {
  const model::Nanos deadline = SteadyNow() + 30 * model::kSecond;
  while (series.GatherFromBusy() && SteadyNow() < deadline) {
    if (drainer_) drainer_->Drain();
  }
}

// They stay out of the repository, where a later dump would find them beside the ended calls. So do
// the live objects, which it would count twice.
std::string StreamRecorder::OpenCallsAsChunk(model::Nanos until, model::Nanos live_until) {
  std::string bytes;
  if (series_.open_calls.empty() && !(memory_ && HasWatchedObjects(*memory_))) return bytes;
  ChunkSeries series(repository_, process_, definitions_);
  series.aside = &bytes;
  series.contributors = {std::make_shared<Namer>(static_cast<pid_t>(process_.pid))};
  drainer_->WriteOpenCalls(series, until);
  drainer_->WriteLiveObjects(series, live_until);
  AwaitContributors(series);
  series.Seal();
  return bytes;
}

Flushed StreamRecorder::Cycle(const Orders& orders) {
  const Limits limits = repository_.limits();
  const model::Nanos now = SteadyNow();
  const bool is_due = now >= rotate_at_;
  rotate_at_ = is_due ? now + limits.rotate : std::min(rotate_at_, now + limits.rotate);

  if (memory_ && (orders.end_time || !orders.flushes.empty()))
    series_.open_calls = OpenCalls(*memory_);
  const model::Nanos open_until = model::Now();
  if (drainer_) drainer_->Drain();
  model::Nanos wanted_until = INT64_MAX;
  for (const FlushOrder& order : orders.flushes) wanted_until = std::min(wanted_until, order.until);
  if (drainer_) {
    drainer_->WriteProfile(orders.end_time.value_or(wanted_until),
                           orders.end_time || orders.stop || !orders.flushes.empty());
  }
  if (drainer_ && orders.end_time) drainer_->WriteOpenCalls(series_, *orders.end_time);
  if (drainer_ && orders.end_time && orders.end_moment == Moment::kEnd) {
    drainer_->WriteLiveObjects(series_, *orders.end_time);
  }
  series_.Gather(orders.end_time          ? orders.end_moment
                 : orders.flushes.empty() ? Moment::kRoutine
                                          : Moment::kFlush);
  if (is_due || orders.end_time || orders.stop || !orders.flushes.empty())
    AwaitContributors(series_);
  if (orders.end_time || orders.stop) {
    series_.Seal();
  } else if ((is_due || series_.IsFull(limits) ||
              std::ranges::any_of(orders.flushes, &FlushOrder::seals)) &&
             series_.Seal() && drainer_) {
    drainer_->AdvanceEpoch();
  }
  if (orders.flushes.empty() || orders.end_time) return {};
  Flushed flushed{.stream = repository_.Find(process_.stream)};
  flushed.open_calls = OpenCallsAsChunk(open_until, std::min(open_until, wanted_until));
  return flushed;
}

}  // namespace tailfin::daemon
