#include "daemon/features/jdk_events/importer.hpp"

#include <sstream>

#include "common/process/symbols/slow_files.hpp"
#include "common/settings/settings.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/jdk_events.hpp"

namespace tailfin::daemon {
namespace {

using namespace std::chrono_literals;

// While the disk is full they cannot be written either.
constexpr size_t kMostLosses = 1000;

}  // namespace

Importer::Importer(const StreamContext& context, symbols::TargetFiles files)
    : repository_(*context.repository),
      process_(context.stream->identity.process),
      files_(std::move(files)),
      has_agent_(context.memory != nullptr),
      send_to_agent_(context.send_to_agent),
      orders_{JdkEventSelection({}, has_agent_)} {
  // An earlier daemon had the agent's word. What it wrote is not taken again.
  if (!context.stream->settings.empty()) resumes_at_ = context.stream->LastEvent() + 1;
}

std::shared_ptr<Importer> Importer::Make(const StreamContext& context, symbols::TargetFiles files) {
  const auto release = [](Importer* released) {
    std::unique_ptr<Importer> importer(released);
    if (!importer->Close()) std::thread([destroyed_at_the_end = std::move(importer)] {}).detach();
  };
  return {new Importer(context, std::move(files)), release};
}

Importer::~Importer() {
  if (thread_.joinable()) thread_.join();
}

bool Importer::Close() {
  std::unique_lock lock(mutex_);
  // The end of the stream has waited for the last round already.
  const auto patience = is_closed_ || IsStalled() ? 0s : symbols::kPatienceWithFiles;
  Order(std::nullopt);
  is_closed_ = true;
  changed_.notify_all();
  return changed_.wait_for(lock, patience, [&] { return rounds_done_ == rounds_asked_; });
}

bool Importer::IsStalled() const {
  return round_start_ &&
         std::chrono::steady_clock::now() > *round_start_ + symbols::kPatienceWithFiles;
}

void Importer::Order(std::optional<Import::Start> start) {
  if (is_closed_ || orders_.start == start) return;
  orders_.start = start;
  orders_.changed_at = start ? start->since : model::Now();
  ++rounds_asked_;
  changed_.notify_all();
  if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
}

void Importer::Configure(const settings::Settings* settings) {
  const std::lock_guard lock(mutex_);
  const std::optional<model::Nanos> resumes_at = std::exchange(resumes_at_, std::nullopt);
  if (settings != nullptr) orders_.selection = JdkEventSelection(*settings, has_agent_);
  if (settings == nullptr || settings->jdk_events.empty()) return Order(std::nullopt);
  if (!orders_.start && (resumes_at || !has_agent_)) {
    Order(Import::Start{resumes_at.value_or(model::Now())});
  }
}

void Importer::Receive(std::string_view word, std::string_view argument, const Descriptor&) {
  if (word != wire::kJdkEventsWord) return;
  Import::Start start;
  std::istringstream numbers{std::string(argument)};
  const bool runs = numbers >> start.since >> start.gc_since && start.since > 0;
  const std::lock_guard lock(mutex_);
  Order(runs ? std::optional(start) : std::nullopt);
}

void Importer::Run() {
  std::unique_lock lock(mutex_);
  const auto is_asked = [&] { return rounds_done_ != rounds_asked_; };
  while (!is_closed_ || is_asked()) {
    changed_.wait_for(lock, orders_.start ? 250ms : 1h, [&] { return is_closed_ || is_asked(); });
    const Orders orders = orders_;
    const uint64_t round = rounds_asked_;
    round_start_ = std::chrono::steady_clock::now();
    lock.unlock();
    std::vector<model::Loss> losses;
    try {
      losses = Obey(orders);
    } catch (const std::exception& error) {
      LogWarning("JFR events cannot be read", {{"pid", process_.pid}, {"cause", error.what()}});
      if (!orders.start) import_.reset();
    }
    lock.lock();
    if (losses_.size() < kMostLosses) losses_.insert(losses_.end(), losses.begin(), losses.end());
    rounds_done_ = round;
    round_start_.reset();
    changed_.notify_all();
  }
}

std::vector<model::Loss> Importer::Obey(const Orders& orders) {
  std::vector<model::Loss> losses;
  if (import_ && import_->start() != orders.start) {
    import_->CatchUp(orders.selection, orders.changed_at);
    import_->Finish(orders.marks_gap);
    losses = import_->TakeLosses();
    import_.reset();
  }
  if (!orders.start) return losses;
  if (!import_) import_.emplace(repository_, process_, files_, *orders.start);
  const bool had_file = import_->has_file();
  import_->CatchUp(orders.selection, INT64_MAX);
  if (!had_file && import_->has_file()) send_to_agent_(wire::kJdkEventsOpenWord, -1);
  std::ranges::move(import_->TakeLosses(), std::back_inserter(losses));
  return losses;
}

void Importer::Contribute(ChunkSeries& series, Moment moment) {
  std::unique_lock lock(mutex_);
  if (moment == Moment::kFlush && orders_.start) {
    ++rounds_asked_;
    changed_.notify_all();
  } else if (moment == Moment::kEnd || moment == Moment::kReplaced) {
    orders_.marks_gap = true;
    Order(std::nullopt);
    is_closed_ = true;
  }
  changed_.wait_for(lock, 1ms, [&] { return rounds_done_ == rounds_asked_; });
  for (const model::Loss& loss : std::exchange(losses_, {})) series.chunk().AddLoss(loss);
}

bool Importer::IsBusy() const {
  const std::lock_guard lock(mutex_);
  return (rounds_done_ != rounds_asked_ && !IsStalled()) || !losses_.empty();
}

}  // namespace tailfin::daemon
