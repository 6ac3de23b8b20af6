#include "daemon/store/catalog.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon::store {
namespace {

constexpr size_t kMostEmptiedStreams = 1024;

struct FolderName {
  uint32_t pid = 0;
  uint64_t id = 0;
};

std::optional<FolderName> ParseFolderName(const std::string& name) {
  const char* const end = name.data() + name.size();
  FolderName parsed;
  const char* const dash = std::from_chars(name.data(), end, parsed.pid).ptr;
  if (dash != end) std::from_chars(dash + 1, end, parsed.id, 16);
  if (parsed.id == 0 || name != fmt::format("{}-{:016x}", parsed.pid, parsed.id)) return {};
  return parsed;
}

}  // namespace

StreamHandle::~StreamHandle() {
  if (stream_ != nullptr) catalog_->Release(*stream_);
}

StreamEdit::StreamEdit(const StreamHandle& handle)
    : catalog_(handle.catalog_), stream_(handle.stream_) {
  if (stream_ != nullptr) stream_->folder_lock().lock();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
StreamEdit::~StreamEdit() {
  if (stream_ == nullptr) return;
  stream_->Settle();
  catalog_->Publish(*stream_);
  stream_->folder_lock().unlock();
}

// One stream is in memory at a time, unless it has to stay.
void Catalog::Load(std::vector<StreamRecord> spares,
                   const std::function<void(const StreamHandle&)>& visit) {
  std::unordered_map<uint64_t, StreamRecord> spare_by_id;
  for (StreamRecord& spare : spares) {
    const uint64_t id = spare.stream.identity.process.stream;
    spare_by_id.emplace(id, std::move(spare));
  }
  std::vector<std::pair<model::Nanos, uint64_t>> by_end;
  const auto load = [&](FolderName name) {
    std::optional<StreamRecord> spare;
    if (auto node = spare_by_id.extract(name.id)) spare = std::move(node.mapped());
    try {
      auto recovered = RecoverStream(site_, name.pid, name.id, geteuid(), std::move(spare));
      if (!recovered) return;
      by_end.emplace_back(recovered->record.stream.ended, name.id);
      const StreamHandle handle = AddResident(name.pid, name.id);
      StreamEdit(handle)->Adopt(std::move(*recovered));
      visit(handle);
    } catch (const std::exception& error) {
      LogWarning("a folder is left alone",
                 {{"path", site_.FolderOf(name.pid, name.id)}, {"cause", error.what()}});
    }
  };
  for (const auto& entry : std::filesystem::directory_iterator(site_.root)) {
    const std::filesystem::path& path = entry.path();
    if (const auto name = ParseFolderName(path.filename())) {
      load(*name);
    } else if (path.extension() == ".new" && ParseFolderName(path.stem())) {
      RemoveTree(path);  // Stream::ShrinkFolder was interrupted. It holds only further links.
    } else {
      LogWarning("a folder is left alone",
                 {{"path", path.native()}, {"cause", "it is no stream's folder"}});
    }
  }
  while (!spare_by_id.empty()) {
    const auto& [id, spare] = *spare_by_id.begin();
    load({spare.stream.identity.process.pid, id});
  }
  std::ranges::sort(by_end);
  for (const auto& [ended, id] : by_end) Ask(&StreamIndex::MoveToBack, id);
}

void Catalog::Add(const StreamIdentity& identity, const std::string& settings, bool is_sampled,
                  bool makes_folder) {
  const StreamHandle handle = AddResident(identity.process.pid, identity.process.stream);
  const StreamEdit stream(handle);
  stream->Begin(identity, settings, is_sampled);
  if (!makes_folder) stream->GiveUpFolder();
}

// Nobody else can find the stream before its first edit has put it in the index.
StreamHandle Catalog::AddResident(uint32_t pid, uint64_t id) {
  auto resident = std::make_unique<Resident>(site_, pid, id);
  resident->is_loaded = true;
  resident->handles = 1;
  Stream& stream = resident->stream;
  const std::lock_guard lock(mutex_);
  if (index_.Find(id) || !residents_.try_emplace(id, std::move(resident)).second) {
    throw Error(fmt::format("the repository has a stream {:016x} already", id));
  }
  return {*this, stream};
}

StreamHandle Catalog::Acquire(uint64_t id) {
  std::unique_lock lock(mutex_);
  const std::optional<StreamIndex::Known> known = index_.Find(id);
  if (!known) return {};
  auto found = residents_.find(id);
  if (found == residents_.end()) {
    found = residents_.emplace(id, std::make_unique<Resident>(site_, known->pid, id)).first;
  }
  Resident& resident = *found->second;
  ++resident.handles;
  lock.unlock();

  StreamHandle handle(*this, resident.stream);
  if (resident.is_loaded) return handle;
  const std::lock_guard loading(resident.stream.folder_lock());
  if (!resident.is_loaded) {
    if (!resident.stream.Reload(known->owner) && on_recovered_) on_recovered_(resident.stream);
    resident.stream.Settle();
    Publish(resident.stream);
    resident.is_loaded = true;
  }
  if (resident.stream.is_removed()) return {};
  return handle;
}

void Catalog::SumUpEmptied() {
  if (site_.is_durable) return;
  Mutex::AssertNoneHeld();
  for (;;) {
    std::unique_lock lock(mutex_);
    if (emptied_.size() <= kMostEmptiedStreams) return;
    const uint64_t id = emptied_.front();
    emptied_.pop_front();
    lock.unlock();
    const StreamHandle handle = Acquire(id);
    std::optional<StoredStream> forgotten;
    if (const StreamEdit stream(handle); stream && stream->IsEmptied()) {
      forgotten = stream->state();
      stream->Forget();
    }
    if (!forgotten) continue;

    StreamIdentity identity = forgotten->identity;
    const uint64_t sum_id = ~uint64_t{identity.owner};
    identity.process = {0, "evicted processes", identity.process.host, sum_id};
    const std::lock_guard summing(summing_mutex_);
    StreamHandle sum = Acquire(sum_id);
    const bool is_new = !sum;
    if (is_new) sum = AddResident(0, sum_id);
    const StreamEdit stream(sum);
    if (is_new) stream->Begin(identity, "", false);
    stream->InheritEvicted(*forgotten);
  }
}

bool Catalog::IsBehind(uint64_t id) const {
  if (!is_any_behind_) return false;
  const std::lock_guard lock(mutex_);
  return behind_.contains(id);
}

std::vector<uint64_t> Catalog::ListBehind() const {
  const std::lock_guard lock(mutex_);
  return {behind_.begin(), behind_.end()};
}

std::vector<uint64_t> Catalog::ListUnsaved() const {
  const std::lock_guard lock(mutex_);
  return {unsaved_.begin(), unsaved_.end()};
}

uint64_t Catalog::unsaved_version() const {
  const std::lock_guard lock(mutex_);
  return unsaved_version_;
}

bool Catalog::has_evicted_stream() const {
  const std::lock_guard lock(mutex_);
  return has_evicted_stream_;
}

// The stream's folder lock is held, so its changes arrive here in their order.
void Catalog::Publish(const Stream& stream) {
  const uint64_t id = stream.id();
  const bool is_removed = stream.is_removed();
  const Standing standing = stream.GetStanding();
  const std::lock_guard lock(mutex_);
  budget_.Recount(is_removed ? index_.Erase(id) : index_.Put(standing), standing.room);
  has_evicted_stream_ |= is_removed && stream.state().evicted_events != 0;

  Resident& resident = *residents_.at(id);
  resident.may_leave = stream.MayLeaveMemory();
  const bool is_emptied = stream.IsEmptied() && standing.pid != 0;
  if (!std::exchange(resident.is_emptied, is_emptied) && is_emptied) emptied_.push_back(id);
  if (stream.state().is_behind() && !stream.is_parked()) {
    behind_.insert(id);
  } else {
    behind_.erase(id);
  }
  is_any_behind_ = !behind_.empty();
  if (is_removed || stream.is_saved() || !site_.is_durable) {
    unsaved_version_ += unsaved_.erase(id);
  } else if (std::exchange(resident.unsaved_revision, stream.revision()) != stream.revision()) {
    unsaved_.insert(id);
    ++unsaved_version_;
  }
}

void Catalog::Release(const Stream& stream) {
  std::unique_ptr<Resident> leaving;  // It is freed after the lock.
  const std::lock_guard lock(mutex_);
  const auto found = residents_.find(stream.id());
  if (--found->second->handles != 0 || !found->second->may_leave) return;
  leaving = std::move(found->second);
  residents_.erase(found);
}

}  // namespace tailfin::daemon::store
