#include "daemon/ingest/stream_recorder.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>

#include "daemon/ingest/live_objects.hpp"
#include "daemon/ingest/namer.hpp"
#include "daemon/ingest/undrained.hpp"
#include "daemon/runtime/log.hpp"
#include "format/model/notice.hpp"

namespace tailfin::daemon {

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
  definitions_.make_room = [this](uint64_t size) {
    repository_.ReserveJournal(process_.stream, size);
  };
  if (memory_) {
    repository.ExpectSerial(process_.stream, memory_->header().durable_serial);
    drainer_.emplace(*memory_, series_, repository, process_.stream, stream.LastSerial());
    // In a new epoch the agent announces again what the journal has lost. It begins here, so that
    // no event is without its names once the daemon answers.
    if (memory_->header().durable_serial != 0 && !definitions_.is_journal_whole()) {
      drainer_->AdvanceEpoch();
    }
  }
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
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + duration);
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
  prctl(PR_SET_NAME, fmt::format("drain-{}", process_.pid).c_str());
  rotate_at_ = wire::SteadyNow() + repository_.limits().rotate;
  for (;;) {
    Sleep(std::clamp<model::Nanos>(rotate_at_ - wire::SteadyNow(), 0, model::kSecond));
    std::unique_lock lock(mutex_);
    const Orders orders = orders_;
    orders_.flushes.clear();
    lock.unlock();

    const Flushed flushed = CycleWhateverTheDisk(orders);
    const std::string& problem = flushed.problem;
    series_.open_calls = {};
    if (std::exchange(last_problem_, problem) != problem && !problem.empty()) {
      LogWarning("events cannot be recorded", {{"pid", int64_t{process_.pid}}, {"cause", problem}});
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
    if (!problem.empty() || series_.queues)
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Flushed StreamRecorder::CycleWhateverTheDisk(const Orders& orders) {
  Flushed flushed;
  const auto cycle = [&] { return Attempt([&] { flushed = Cycle(orders); }); };
  if (series_.queues && wire::SteadyNow() >= retry_disk_at_ &&
      !repository_.IsBehind(process_.stream)) {
    Attempt([&] { EndQueueing(); });
  }
  std::string problem = cycle();
  if (!series_.queues && !problem.empty()) {
    // A chunk that was evicted or deleted fails once, and the next one takes its events.
    repository_.Audit(process_.stream);
    problem = cycle();
  }
  if (series_.queues) {
    flushed.problem = problem;
  } else if (!problem.empty()) {
    Attempt([&] { BeginQueueing(problem); });
    const std::string lasting = cycle();
    flushed.problem = lasting;
  } else if (const std::string refusal = series_.refusal(); !refusal.empty()) {
    series_.Abandon();
    if (repository_.IsBehind(process_.stream)) Attempt([&] { BeginQueueing(refusal); });
  } else if (std::exchange(is_refusal_told_, false)) {
    LogInfo("the disk takes events again", {{"pid", int64_t{process_.pid}}});
  }
  return flushed;
}

void StreamRecorder::BeginQueueing(const std::string& refusal) {
  series_.queues = true;
  retry_disk_at_ = wire::SteadyNow() + model::kSecond;
  if (std::exchange(is_refusal_told_, true)) return;
  const std::string message = "events wait in memory, and are dropped once that is full";
  LogWarning(message, {{"pid", int64_t{process_.pid}}, {"cause", refusal}});
  // The repository tries this chunk every second, which is how we learn that the disk works again.
  OpenChunk chunk(repository_, process_, nullptr, true);
  chunk.Table(chunk.AddType(model::NoticeType()))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone,
               chunk.AddString(message + ": " + refusal)});
  chunk.Seal();
}

void StreamRecorder::EndQueueing() {
  series_.Seal();
  series_.Abandon();
  series_.queues = false;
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
  const model::Nanos deadline = wire::SteadyNow() + 30 * model::kSecond;
  while (series.GatherFromBusy() && wire::SteadyNow() < deadline) {
    if (drainer_ && !series_.queues) drainer_->Drain();
  }
}

// These stay out of the repository, where a later dump would find the open calls beside the ended
// ones, and count the live objects and the undrained events twice.
std::string StreamRecorder::ChunksAside(const StoredStream& stream, model::Nanos until,
                                        model::Nanos live_until) {
  std::string bytes = stream.UnwrittenChunks();
  if (!memory_ || (!series_.queues && series_.open_calls.empty() && !HasWatchedObjects(*memory_))) {
    return bytes;
  }
  ChunkSeries series(repository_, process_, definitions_);
  series.aside = &bytes;
  series.contributors = {std::make_shared<Namer>(
      symbols::TargetFiles(static_cast<pid_t>(process_.pid), stream.identity.owner))};
  if (series_.queues) {
    std::swap(series.open_calls, series_.open_calls);  // The copy strikes out those that ended.
    CopyUndrained(*memory_, stream.LastEvent(), repository_.limits(), series);
    std::swap(series.open_calls, series_.open_calls);
  }
  drainer_->WriteOpenCalls(series, until);
  drainer_->WriteLiveObjects(series, live_until);
  AwaitContributors(series);
  series.Seal();
  return bytes;
}

Flushed StreamRecorder::Cycle(const Orders& orders) {
  const Limits limits = repository_.limits();
  const model::Nanos now = wire::SteadyNow();
  const bool is_due = now >= rotate_at_;
  rotate_at_ = is_due ? now + limits.rotate : std::min(rotate_at_, now + limits.rotate);

  if (memory_ && (orders.end_time || !orders.flushes.empty()))
    series_.open_calls = OpenCalls(*memory_);
  const model::Nanos open_until = model::Now();
  const bool drains = drainer_ && (!series_.queues || orders.end_time);
  if (orders.end_time && series_.queues) definitions_.StopJournal();
  if (drains) drainer_->Drain();
  model::Nanos wanted_until = INT64_MAX;
  for (const FlushOrder& order : orders.flushes) wanted_until = std::min(wanted_until, order.until);
  if (drains) {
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
  } else if (series_.queues) {
    if (is_due || series_.IsFull(limits) || !orders.flushes.empty()) series_.Seal();
  } else if ((is_due || series_.IsFull(limits) ||
              std::ranges::any_of(orders.flushes, &FlushOrder::seals)) &&
             series_.Seal() && drainer_) {
    drainer_->AdvanceEpoch();
  }
  if (orders.flushes.empty() || orders.end_time) return {};
  repository_.Audit(process_.stream);
  StoredStream stream = repository_.FindToRead(process_.stream).value();
  std::string aside = ChunksAside(stream, open_until, std::min(open_until, wanted_until));
  return {"", std::move(stream), std::move(aside)};
}

}  // namespace tailfin::daemon
