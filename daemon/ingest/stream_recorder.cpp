#include "daemon/ingest/stream_recorder.hpp"

#include "daemon/ingest/undrained.hpp"
#include "daemon/runtime/log.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

// Routine passes begin at multiples of this, so that one wake-up serves many streams.
constexpr model::Nanos kRoutineGrid = 50 * model::kMillisecond;
// No pass waits longer for a contributor.
constexpr model::Nanos kLongestWait = 30 * model::kSecond;
constexpr model::Nanos kShortestPause = model::kMillisecond / 5;
constexpr model::Nanos kLongestPause = 50 * model::kMillisecond;

model::Nanos NextRoutineAfter(model::Nanos now) {
  return (now + model::kSecond) / kRoutineGrid * kRoutineGrid;
}

}  // namespace

StreamRecorder::DumpOnlyChunk::DumpOnlyChunk(Repository& repository, const model::Process& process,
                                             Definitions& definitions)
    : output([&repository, id = process.stream] { return repository.TakeChunkStart(id); }),
      series(output, process, definitions) {}

StreamRecorder::StreamRecorder(IngestThreads& threads, Repository& repository,
                               const StoredStream& stream, bool keeps_journal,
                               std::shared_ptr<const SharedMemory> memory)
    : threads_(threads),
      repository_(repository),
      memory_(std::move(memory)),
      process_(stream.identity.process),
      definitions_(keeps_journal && memory_ ? stream.JournalPath() : "",
                   memory_ ? memory_->header().epoch.load() : 0,
                   repository.AccountOf(stream.identity.owner)),
      disk_(repository, process_.stream),
      backlog_(repository, process_.stream),
      series_(disk_, process_, definitions_),
      drained_at_(wire::SteadyNow()),
      job_(std::make_shared<Job>(threads.pool, [this] { return Run(); })) {
  definitions_.reserve_journal = [this](uint64_t size) {
    repository_.ReserveJournal(process_.stream, size);
  };
  definitions_.on_journal_saved = [this](uint64_t size) {
    repository_.SetJournalSize(process_.stream, size);
  };
}

void StreamRecorder::Start(const StoredStream& stream, const Contributors& contributors) {
  for (const auto& contributor : contributors) series_.AddContributor(contributor);
  const model::Nanos now = wire::SteadyNow();
  next_routine_ = NextRoutineAfter(now);
  rotate_at_ = now + repository_.limits().rotate;
  if (memory_) {
    wire::Header& header = memory_->header();
    repository_.ExpectSerial(process_.stream, header.durable_serial);
    drainer_.emplace(*memory_, series_, Drainer::Stored{stream.LastSerial(), stream.LastEvent()});
    // In a new epoch the agent announces again what the journal has lost. It begins here, so that
    // no event is without its names once the daemon answers.
    if (header.durable_serial != 0 && !definitions_.is_journal_whole()) drainer_->AdvanceEpoch();
  }
  // A ring may begin a run at once, which must wait until the bell is in place.
  const std::lock_guard lock(mutex_);
  if (memory_) {
    doorbell_.emplace(threads_.doorbells, memory_->header().doorbell,
                      memory_->layout().doorbell_level(), [job = job_] { job->Wake(); });
  }
  is_done_ = false;
  job_->WakeAt(std::min(next_routine_, rotate_at_));
}

StreamRecorder::~StreamRecorder() {
  Stop();
  std::unique_lock lock(mutex_);
  done_.wait(lock, [&] { return is_done_; });
  lock.unlock();
  job_->StopAndWait();
}

void StreamRecorder::Flush(FlushOrder order) {
  std::unique_lock lock(mutex_);
  if (is_done_) {
    lock.unlock();
    return order.done({});
  }
  orders_.flushes.push_back(std::move(order));
  job_->Wake();
}

// The chunk is sealed as the snapshot completes. Otherwise the file, which the snapshot links to,
// would go on growing with events that are of no concern to it.
void StreamRecorder::CollectSnapshot(uint64_t number, bool completes, std::function<void()> done) {
  const std::vector<control::Snapshot> known = repository_.ListSnapshots(number);
  const auto update = [&repository = repository_, number, completes,
                       done = std::move(done)](const Flushed& flushed) {
    if (flushed.stream) {
      repository.UpdateSnapshot(number, *flushed.stream, flushed.unstored_chunks, completes);
    }
    done();
  };
  Flush({update, completes, {}, known.empty() ? INT64_MAX : known[0].to()});
}

void StreamRecorder::Relabel(settings::Labels labels) {
  const std::lock_guard lock(mutex_);
  orders_.labels = std::move(labels);
  job_->Wake();
}

void StreamRecorder::SetResting(bool is_resting) {
  if (is_resting_.exchange(is_resting) == is_resting || is_resting) return;
  drained_at_ = wire::SteadyNow();
  job_->Wake();
}

void StreamRecorder::TakeNextLabels() {
  if (!next_labels_ || series_.has_chunk()) return;
  series_.SetLabels(process_.labels = *next_labels_);
  next_labels_.reset();
}

void StreamRecorder::End(model::Nanos time, Phase phase, std::function<void()> done) {
  const std::lock_guard lock(mutex_);
  orders_.phase = phase;
  orders_.end_time = time;
  orders_.on_ended = std::move(done);
  job_->Wake();
}

void StreamRecorder::Stop() {
  const std::lock_guard lock(mutex_);
  if (is_done_ || orders_.phase != Phase::kRoutine) return;
  orders_.phase = Phase::kStop;
  job_->Wake();
}

model::Nanos StreamRecorder::lag() const {
  return is_resting_ ? 0 : std::max<model::Nanos>(wire::SteadyNow() - drained_at_, 0);
}

model::Nanos StreamRecorder::Run() {
  const model::Nanos began = wire::SteadyNow();
  if (active_ && began < std::min(active_->looks_again_at, doorbell_paused_until_)) {
    return std::min(active_->looks_again_at, doorbell_paused_until_);
  }
  if (active_ || BeginPass(began)) {
    try {
      if (!AdvanceWithRetries()) {
        const model::Nanos now = wire::SteadyNow();
        const model::Nanos waited = now - active_->waits_since;
        return active_->looks_again_at =
                   now + std::clamp(waited / 8, kShortestPause, kLongestPause);
      }
    } catch (const std::exception& error) {
      Fail(error);
    }
    if (!FinishPass()) return Job::kNever;
  }
  return ChooseNextRun(wire::SteadyNow());
}

// False if there is nothing to do yet.
bool StreamRecorder::BeginPass(model::Nanos now) {
  std::unique_lock lock(mutex_);
  if (is_done_) return false;
  Orders orders{std::exchange(orders_.flushes, {}), orders_.phase, orders_.end_time,
                orders_.on_ended};
  if (orders_.labels) next_labels_ = std::exchange(orders_.labels, std::nullopt);
  lock.unlock();
  TakeNextLabels();

  Pass pass{orders.phase, EndsStream(orders.phase) ? orders.end_time : model::Now()};
  if (pass.phase == Phase::kRoutine && !orders.flushes.empty()) pass.phase = Phase::kFlush;
  for (const FlushOrder& order : orders.flushes) {
    pass.window_end = std::min(pass.window_end, order.window_end);
    if (!pass.threads_wanted_since) pass.threads_wanted_since = order.threads_wanted_since;
    pass.wants_holders |= order.wants_holders;
  }
  const model::Nanos rotate = repository_.limits().rotate;
  // A chunk that this pass opens stays open for the waits, which take a moment to be reported.
  if (is_resting_ && !series_.has_chunk()) rotate_at_ = now + rotate;
  const bool rotates = now >= rotate_at_ || next_labels_;
  const bool wants_drain = now >= doorbell_paused_until_ && doorbell_ &&
                           (doorbell_->needs_answer() || drainer_->can_free_more());
  if (pass.phase == Phase::kRoutine && now < next_routine_ && !rotates && !wants_drain)
    return false;
  if (now >= next_routine_) next_routine_ = NextRoutineAfter(now);
  rotate_at_ = rotates ? now + rotate : std::min(rotate_at_, now + rotate);
  active_ = {std::move(orders), pass, rotates};
  series_.BeginPass();
  return true;
}

model::Nanos StreamRecorder::ChooseNextRun(model::Nanos now) {
  const std::lock_guard lock(mutex_);
  if (is_done_) return Job::kNever;
  if (orders_.phase != Phase::kRoutine || !orders_.flushes.empty() || orders_.labels) return now;
  if (is_resting_ && !series_.has_chunk() && !retry_disk_at_)
    return std::max(rotate_at_ / kRoutineGrid * kRoutineGrid, next_routine_);
  model::Nanos next = std::min(next_routine_, rotate_at_);
  if (doorbell_ && doorbell_->needs_answer()) next = std::min(next, doorbell_paused_until_);
  if (drainer_ && drainer_->can_free_more() && !retry_disk_at_) {
    next = std::min(next, std::max(now + model::kMillisecond, doorbell_paused_until_));
  }
  return next;
}

// A refusal loses nothing, so the pass begins again: first on a new chunk, since the last one may
// only have been evicted or deleted, and then without the disk.
bool StreamRecorder::AdvanceWithRetries() {
  if (active_->step == ActivePass::Step::kDrain) ReturnToDiskIfItWorks();
  for (int refusals = 0;; ++refusals) {
    try {
      return Advance();
    } catch (const DiskRefusal& refusal) {
      series_.Abandon();
      active_->step = ActivePass::Step::kDrain;
      if (retry_disk_at_) throw;
      refusals == 0 ? repository_.Audit(process_.stream) : WaitForDisk(refusal.what());
    }
  }
}

bool StreamRecorder::Advance() {
  using Step = ActivePass::Step;
  ActivePass& active = *active_;
  const Limits limits = repository_.limits();
  if (active.step == Step::kDrain) {
    DrainAndGather(limits);
    active.step = Step::kAwaitContributors;
    active.waits_since = wire::SteadyNow();
  } else {
    // The last pass must not begin again after a refusal, or it would write its open calls twice.
    if (!EndsStream(active.pass.phase)) Drain(limits);
    (active.step == Step::kAwaitContributors ? series_ : active.dump_only_chunk->series)
        .Gather(Phase::kWaiting);
  }

  if (active.step == Step::kAwaitContributors) {
    if ((active.rotates || active.pass.phase != Phase::kRoutine) && MustWaitFor(series_)) {
      return false;
    }
    SealIfDue(limits);
    if (active.orders.flushes.empty() || EndsStream(active.pass.phase)) return true;
    BeginDumpOnlyChunk(limits);
    active.step = Step::kAwaitDumpOnlyChunk;
    active.waits_since = wire::SteadyNow();
  }

  DumpOnlyChunk& dump_only_chunk = *active.dump_only_chunk;
  if (MustWaitFor(dump_only_chunk.series)) return false;
  dump_only_chunk.series.Seal();
  active.flushed.unstored_chunks = std::move(dump_only_chunk.output.bytes());
  return true;
}

void StreamRecorder::DrainAndGather(const Limits& limits) {
  const Pass& pass = active_->pass;
  series_.ForEachContributor([&](Contributor& each) { each.BeginPass(pass); });
  // No later daemon will continue the stream, so it needs no journal.
  if (EndsStream(pass.phase) && retry_disk_at_) definitions_.StopJournal();
  Drain(limits);
  if (drainer_ && (!retry_disk_at_ || EndsStream(pass.phase))) {
    series_.ForEachContributor(
        [&](Contributor& each) { each.ReportProgress(series_, *drainer_, pass); });
  }
  if (EndsStream(pass.phase)) DescribeOngoing(series_);
  series_.Gather(pass.phase);
}

void StreamRecorder::Drain(const Limits& limits) {
  job_->RequireRunning("a stream was drained");
  const bool was_rung = doorbell_ && doorbell_->needs_answer();
  if (doorbell_) doorbell_->Answer();
  size_t bytes = 0;
  // While the disk refuses, shared memory is the safest place for the events of a living process.
  if (!retry_disk_at_ || EndsStream(active_->pass.phase)) {
    if (drainer_) bytes = drainer_->Drain(limits);
    drained_at_ = wire::SteadyNow();
  }
  if (!was_rung) return;
  if (bytes < doorbell_->level() / 16) return PauseDoorbell();
  doorbell_pause_ = doorbell_paused_until_ = 0;
}

void StreamRecorder::PauseDoorbell() {
  doorbell_pause_ = std::clamp(2 * doorbell_pause_, kShortestPause, kLongestPause);
  doorbell_paused_until_ = wire::SteadyNow() + doorbell_pause_;
}

bool StreamRecorder::MustWaitFor(ChunkSeries& series) {
  return series.IsAnyContributorBusy() && wire::SteadyNow() - active_->waits_since < kLongestWait;
}

void StreamRecorder::SealIfDue(const Limits& limits) {
  const Orders& orders = active_->orders;
  const bool is_last_pass = orders.phase != Phase::kRoutine;
  // A reader finds a chunk in the backlog only once it is sealed.
  const bool is_asked_for = retry_disk_at_
                                ? !orders.flushes.empty()
                                : std::ranges::any_of(orders.flushes, &FlushOrder::seals);
  // The daemon's own events were in the block that the disk refused, and are in the backlog now.
  const std::string refusal = series_.refusal();
  if (is_last_pass || is_asked_for || active_->rotates || series_.IsFull(limits) ||
      !refusal.empty()) {
    if (series_.Seal() && drainer_ && !is_last_pass && !retry_disk_at_) drainer_->AdvanceEpoch();
    TakeNextLabels();
  }
  if (retry_disk_at_) return;
  if (!refusal.empty()) {
    if (repository_.IsBehind(process_.stream)) WaitForDisk(refusal);
  } else if (std::exchange(is_refusal_logged_, false)) {
    LogInfo("the disk takes events again", {{"pid", int64_t{process_.pid}}});
  }
}

void StreamRecorder::BeginDumpOnlyChunk(const Limits& limits) {
  repository_.Audit(process_.stream);
  const StoredStream& stream =
      active_->flushed.stream.emplace(repository_.FindToRead(process_.stream).value());
  active_->dump_only_chunk = std::make_unique<DumpOnlyChunk>(repository_, process_, definitions_);
  auto& [output, series] = *active_->dump_only_chunk;
  output.bytes() = stream.UnwrittenChunks();
  if (!memory_) return;
  series_.ForEachContributor([&, &series = series](Contributor& each) {
    if (auto stand_in = each.ForDumpOnlyChunk()) series.AddContributor(std::move(stand_in));
  });
  if (retry_disk_at_) CopyUndrained(*memory_, stream.LastEvent(), limits, series);
  DescribeOngoing(series);
}

void StreamRecorder::DescribeOngoing(ChunkSeries& series) {
  if (!drainer_) return;
  TickConverter& clock = drainer_->PrepareLateReading();
  series.ForEachContributor(
      [&](Contributor& each) { each.DescribeOngoing(series, clock, active_->pass); });
}

// The agent's events are still in shared memory, and the next pass tries again. After the last pass
// there is none, so the recording must say what is missing.
void StreamRecorder::Fail(const std::exception& error) {
  series_.Abandon();
  PauseDoorbell();
  active_->flushed = {error.what()};
  if (!EndsStream(active_->pass.phase)) return;
  try {
    const model::Nanos end = active_->pass.time;
    const model::Nanos last_event = repository_.Find(process_.stream).value().LastEvent();
    StoreLoss(repository_, process_,
              {{std::min(last_event, end), end}, "the daemon failed: " + active_->flushed.problem});
  } catch (const std::exception& again) {
    LogWarning("a gap is not recorded", {{"pid", int64_t{process_.pid}}, {"cause", again.what()}});
  }
}

bool StreamRecorder::FinishPass() {
  const ActivePass active = *std::exchange(active_, std::nullopt);
  const std::string& problem = active.flushed.problem;
  if (std::exchange(last_problem_, problem) != problem && !problem.empty()) {
    LogWarning("events cannot be recorded", {{"pid", int64_t{process_.pid}}, {"cause", problem}});
  }
  // Each of these is somebody's only answer, so one that fails must not keep back the next.
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      LogWarning("a task failed", {{"pid", int64_t{process_.pid}}, {"cause", error.what()}});
    }
  };
  const bool ends = EndsStream(active.pass.phase);
  if (ends) attempt([&] { repository_.EndStream(process_.stream, active.pass.time); });
  for (const FlushOrder& order : active.orders.flushes) {
    if (order.visit && !ends) attempt([&] { order.visit(definitions_); });
    attempt([&] { order.done(active.flushed); });
  }
  if (active.orders.phase == Phase::kRoutine) return true;

  std::unique_lock lock(mutex_);
  is_done_ = true;
  const std::vector<FlushOrder> late = std::exchange(orders_.flushes, {});
  lock.unlock();
  for (const FlushOrder& order : late) attempt([&] { order.done({}); });
  if (ends) attempt(active.orders.on_ended);
  done_.notify_all();
  return false;
}

void StreamRecorder::WaitForDisk(const std::string& refusal) {
  series_.SetOutput(backlog_);
  retry_disk_at_ = wire::SteadyNow() + model::kSecond;
  if (std::exchange(is_refusal_logged_, true)) return;
  const std::string message = "events wait in memory, and are dropped once that is full";
  LogWarning(message, {{"pid", int64_t{process_.pid}}, {"cause", refusal}});
  // The store tries this chunk every second, which is how we learn that the disk works again.
  OpenChunk chunk(backlog_, process_);
  chunk.AddNotice(message + ": " + refusal);
  chunk.Seal();
}

void StreamRecorder::ReturnToDiskIfItWorks() {
  if (!retry_disk_at_ || wire::SteadyNow() < *retry_disk_at_) return;
  if (repository_.IsBehind(process_.stream)) return;
  series_.Seal();
  series_.SetOutput(disk_);
  retry_disk_at_.reset();
}

}  // namespace tailfin::daemon
