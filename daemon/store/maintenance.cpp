#include "daemon/store/maintenance.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon::store {
namespace {

constexpr int kSyncsInRound = 32;
constexpr int kRepacksInRound = 4;
constexpr int kMergesInRound = 4;
// When repacking falls this far behind, further chunks stay as they are.
constexpr size_t kMostWaitingForRepack = 4096;
// Most processes end with fewer, and are never looked at again.
constexpr size_t kFewestFilesToMerge = 4;

}  // namespace

Maintenance::Maintenance(const Parts& parts)
    : parts_(parts),
      subscription_(parts.feed.Subscribe([this](const auto& chunk) { OnFinalChunk(chunk); })) {}

void Maintenance::Start() {
  thread_ = std::thread([this] { Run(); });
}

void Maintenance::Stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  signal_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Maintenance::Wake() {
  {
    const std::lock_guard lock(mutex_);
    is_woken_ = true;
  }
  signal_.notify_one();
}

void Maintenance::RunToCompletion() {
  for (bool is_first = true; RunRound(is_first);) is_first = false;
}

void Maintenance::OnFinalChunk(const FinalChunk& chunk) {
  StreamHandle handle = parts_.catalog.Acquire(chunk.stream);
  if (!handle) return;
  ScheduleMerge(handle);
  if (!parts_.site.is_durable) return;
  const std::lock_guard lock(mutex_);
  Sealed& sealed = to_sync_.emplace_back(Sealed{chunk.stream, chunk.start, {}});
  if (Compactor::IsWorthRepacking(chunk.facts) && waiting_for_repack_ < kMostWaitingForRepack) {
    ++waiting_for_repack_;
    sealed.handle = std::move(handle);
  }
}

void Maintenance::ScheduleMerge(const StreamHandle& handle) {
  if (handle->CountFiles() < kFewestFilesToMerge) return;
  const model::Nanos now = parts_.site.clock.SteadyNow();
  const std::lock_guard lock(mutex_);
  if (scheduled_merges_.insert(handle->id()).second) to_merge_.push_back({handle->id(), now});
}

void Maintenance::ScheduleSyncOfRecovered(const StreamHandle& handle) {
  const StreamEdit stream(handle);
  if (!stream || !parts_.site.is_durable) return;
  for (const model::Nanos start : stream->TakeNewlySealed()) {
    recovered_paths_.push_back(stream->state().ChunkPath(start));
  }
}

void Maintenance::SyncAll() {
  std::vector<std::string> paths = std::exchange(recovered_paths_, {});
  for (std::string& path : parts_.snapshots.TakeUnsynced()) paths.push_back(std::move(path));
  while (const std::optional<Sealed> sealed = TakeUnsynced()) {
    if (const std::optional<std::string> path = PathOf(*sealed)) paths.push_back(*path);
  }
  SyncFiles(paths);
}

// The thread sleeps by the system's clock. Only what it decides goes by the repository's.
void Maintenance::Run() {
  using std::chrono::steady_clock;
  prctl(PR_SET_NAME, "maintenance");
  steady_clock::time_point next_second = steady_clock::now() + std::chrono::seconds(1);
  for (bool has_more = false;;) {
    {
      std::unique_lock lock(mutex_);
      if (!has_more)
        signal_.wait_until(lock, next_second, [&] { return is_woken_ || is_stopping_; });
      if (is_stopping_) return;
      is_woken_ = false;
    }
    const bool is_new_second = steady_clock::now() >= next_second;
    if (is_new_second) next_second = steady_clock::now() + std::chrono::seconds(1);
    has_more = RunRound(is_new_second);
  }
}

bool Maintenance::RunRound(bool is_new_second) {
  Mutex::AssertNoneHeld();
  const std::lock_guard round(round_mutex_);
  bool has_more = false;
  // One kind of work that fails must not keep the others from their turn.
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      if (std::exchange(last_trouble_, error.what()) == error.what()) return;
      LogWarning("the repository is not maintained", {{"cause", error.what()}});
    }
  };
  if (is_new_second) {
    attempt([&] { parts_.budget.MeasureRoot(); });
    attempt([&] { parts_.auditor.AuditNext(); });
    attempt([&] { parts_.backlog.Retry(); });
  }
  attempt([&] { has_more |= parts_.evictor.Expire(); });
  attempt([&] { has_more |= parts_.evictor.EvictExcess(); });
  if (is_new_second) attempt([&] { parts_.reserve.Update(); });
  attempt([&] { has_more |= SyncChunks(); });
  attempt([&] { has_more |= RepackChunks(); });
  attempt([&] { has_more |= MergeChunks(); });
  return has_more;
}

bool Maintenance::SyncChunks() {
  SyncFiles(std::exchange(recovered_paths_, {}));
  for (const std::string& path : parts_.snapshots.TakeUnsynced()) Sync(path);
  for (int count = 0; count < kSyncsInRound; ++count) {
    std::optional<Sealed> sealed = TakeUnsynced();
    if (!sealed) return false;
    if (const std::optional<std::string> path = PathOf(*sealed)) Sync(*path);
    if (sealed->handle) to_repack_.push_back(std::move(*sealed));
  }
  return true;
}

bool Maintenance::RepackChunks() {
  for (int count = 0; count < kRepacksInRound && !to_repack_.empty(); ++count) {
    const Sealed sealed = std::move(to_repack_.front());
    to_repack_.pop_front();
    {
      const std::lock_guard lock(mutex_);
      --waiting_for_repack_;
    }
    parts_.compactor.Repack(sealed.handle, sealed.start);
  }
  return !to_repack_.empty();
}

// All streams wait equally long, so the first in the queue is the first that is due. It stays there
// until all of its merges are done.
bool Maintenance::MergeChunks() {
  const model::Nanos now = parts_.site.clock.SteadyNow();
  const model::Nanos interval = parts_.compactor.MergeInterval();
  for (int count = 0; count < kMergesInRound; ++count) {
    std::unique_lock lock(mutex_);
    if (to_merge_.empty() || now - to_merge_.front().since < interval) return false;
    Merge merge = to_merge_.front();
    to_merge_.pop_front();
    scheduled_merges_.erase(merge.stream);
    lock.unlock();

    const Compactor::MergeProgress progress = parts_.compactor.MergeNext(merge.stream, merge.from);
    lock.lock();
    if (progress.next) {
      merge.from = *progress.next;
      to_merge_.push_front(merge);
      scheduled_merges_.insert(merge.stream);
    } else if (progress.has_young_chunks && scheduled_merges_.insert(merge.stream).second) {
      to_merge_.push_back({merge.stream, now});
    }
  }
  return true;
}

// Each sync waits for the disk, so for many files one syncfs is quicker. For a few it is not, since
// it also waits for what other programs have written.
void Maintenance::SyncFiles(const std::vector<std::string>& paths) const {
  constexpr size_t kMostSingleSyncs = 64;
  if (paths.size() > kMostSingleSyncs && syncfs(OpenFile(parts_.site.root).fd()) == 0) return;
  for (const std::string& path : paths) Sync(path);
}

std::optional<std::string> Maintenance::PathOf(const Sealed& sealed) const {
  const auto stream = parts_.catalog.Ask(&StreamIndex::Find, sealed.stream);
  if (!stream) return std::nullopt;
  return fmt::format("{}/{}.tfin", parts_.site.FolderOf(stream->pid, sealed.stream), sealed.start);
}

void Maintenance::Sync(const std::string& path) {
  try {
    OpenFile(path).Sync();
  } catch (const SystemError& error) {
    if (error.code() != ENOENT) LogWarning("a file is not synced", {{"cause", error.what()}});
  }
}

std::optional<Maintenance::Sealed> Maintenance::TakeUnsynced() {
  const std::lock_guard lock(mutex_);
  if (to_sync_.empty()) return std::nullopt;
  std::optional<Sealed> sealed(std::move(to_sync_.front()));
  to_sync_.pop_front();
  return sealed;
}

}  // namespace tailfin::daemon::store
