#include "daemon/features/jdk_events/importer.hpp"

#include "common/process/symbols/slow_files.hpp"
#include "common/settings/settings.hpp"
#include "daemon/features/jdk_events/import.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/runtime/job.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {
namespace {

constexpr model::Nanos kTimeBetweenRounds = 250 * model::kMillisecond;
// Losses wait in memory, and while the disk is full they cannot be written either.
constexpr size_t kMostLosses = 1000;

class Importer final : public Contributor, public std::enable_shared_from_this<Importer> {
 public:
  explicit Importer(const StreamContext& context);

  void Configure(const settings::Settings* settings) override;
  void Receive(const wire::from_agent::Message& message, const Descriptor& descriptor) override;
  void Contribute(ChunkSeries& series, Phase phase) override;
  bool IsBusy() const override;

 private:
  // What the next round of reading should do.
  struct Orders {
    JdkEventSelection selection;
    std::optional<Import::Start> start = {};  // Nothing while the JVM does not record for us.
    model::Nanos changed_at = 0;
    bool marks_gap = false;
  };

  // These two are called under the mutex.
  void SetStart(std::optional<Import::Start> start);
  void AskForRound();

  model::Nanos RunRound();
  std::vector<model::Loss> ReadFiles(const Orders& orders);

  Repository& repository_;
  const model::Process process_;
  const symbols::TargetFiles files_;
  const bool has_agent_;
  const SendToAgent send_to_agent_;
  std::unique_ptr<Import> import_;  // The job's own.

  mutable std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<Job> job_;  // Null until the first round.
  Orders orders_;
  uint64_t rounds_asked_ = 0, rounds_done_ = 0;
  std::optional<std::chrono::steady_clock::time_point> round_began_;  // Nothing between rounds.
  std::vector<model::Loss> losses_;
  std::optional<model::Nanos> resumes_at_;
  bool is_closed_ = false;
};

Importer::Importer(const StreamContext& context)
    : repository_(context.repository),
      process_(context.stream.identity.process),
      files_(context.files),
      has_agent_(context.memory != nullptr),
      send_to_agent_(context.send_to_agent),
      orders_{JdkEventSelection({}, has_agent_)} {
  // The agent told an earlier daemon that JFR runs. What that daemon wrote is not taken again.
  if (!context.stream.settings.empty()) resumes_at_ = context.stream.LastEvent() + 1;
}

void Importer::SetStart(std::optional<Import::Start> start) {
  if (is_closed_ || orders_.start == start) return;
  orders_.start = start;
  orders_.changed_at = start ? start->since : model::Now();
  AskForRound();
}

void Importer::AskForRound() {
  if (!job_) {
    // A round that hangs in a file keeps the importer alive, and nobody waits for it.
    job_ = std::make_shared<Job>(WorkerPool::ForProcessFiles(), [weak = weak_from_this()] {
      const std::shared_ptr<Importer> self = weak.lock();
      return self ? self->RunRound() : Job::kNever;
    });
  }
  ++rounds_asked_;
  job_->Wake();
}

void Importer::Configure(const settings::Settings* settings) {
  const std::lock_guard lock(mutex_);
  const std::optional<model::Nanos> resumes_at = std::exchange(resumes_at_, std::nullopt);
  if (settings != nullptr) orders_.selection = JdkEventSelection(*settings, has_agent_);
  if (settings == nullptr || settings->jdk_events.empty()) return SetStart(std::nullopt);
  if (!orders_.start && (resumes_at || !has_agent_)) {
    SetStart(Import::Start{resumes_at.value_or(model::Now())});
  }
}

void Importer::Receive(const wire::from_agent::Message& message, const Descriptor& /*descriptor*/) {
  const std::lock_guard lock(mutex_);
  if (const auto* started = std::get_if<wire::from_agent::JdkEventsStarted>(&message)) {
    SetStart(Import::Start{started->since, started->gc_since});
  } else if (std::holds_alternative<wire::from_agent::JdkEventsStopped>(message)) {
    SetStart(std::nullopt);
  }
}

model::Nanos Importer::RunRound() {
  std::unique_lock lock(mutex_);
  const Orders orders = orders_;
  const uint64_t round = rounds_asked_;
  round_began_ = std::chrono::steady_clock::now();
  lock.unlock();
  std::vector<model::Loss> losses;
  try {
    losses = ReadFiles(orders);
  } catch (const std::exception& error) {
    LogWarning("JFR events cannot be read", {{"pid", process_.pid}, {"cause", error.what()}});
    if (!orders.start) import_.reset();
  }
  lock.lock();
  if (losses_.size() < kMostLosses) losses_.insert(losses_.end(), losses.begin(), losses.end());
  rounds_done_ = round;
  round_began_.reset();
  return orders.start ? wire::SteadyNow() + kTimeBetweenRounds : Job::kNever;
}

std::vector<model::Loss> Importer::ReadFiles(const Orders& orders) {
  std::vector<model::Loss> losses;
  if (import_ && import_->start() != orders.start) {
    import_->CatchUp(orders.selection, orders.changed_at);
    import_->Finish(orders.marks_gap);
    losses = import_->TakeLosses();
    import_.reset();
  }
  if (!orders.start) return losses;
  if (!import_) import_ = std::make_unique<Import>(repository_, process_, files_, *orders.start);
  const bool had_file = import_->has_file();
  import_->CatchUp(orders.selection, INT64_MAX);
  if (!had_file && import_->has_file()) {
    send_to_agent_(Encode(wire::from_daemon::JdkEventsOpened{}));
  }
  std::ranges::move(import_->TakeLosses(), std::back_inserter(losses));
  return losses;
}

void Importer::Contribute(ChunkSeries& series, Phase phase) {
  const std::lock_guard lock(mutex_);
  if (phase == Phase::kFlush && orders_.start) {
    AskForRound();
  } else if (EndsStream(phase) || phase == Phase::kStop) {
    orders_.marks_gap = EndsStream(phase);  // After a stop, the next daemon reads on.
    SetStart(std::nullopt);
    is_closed_ = true;
  }
  for (const model::Loss& loss : std::exchange(losses_, {})) series.chunk().AddLoss(loss);
}

bool Importer::IsBusy() const {
  const std::lock_guard lock(mutex_);
  const bool is_stalled = round_began_ && std::chrono::steady_clock::now() >
                                              *round_began_ + symbols::kPatienceWithFiles;
  return (rounds_done_ != rounds_asked_ && !is_stalled) || !losses_.empty();
}

}  // namespace

std::shared_ptr<Contributor> MakeJdkEventImporter(const StreamContext& context) {
  return std::make_shared<Importer>(context);
}

}  // namespace tailfin::daemon
