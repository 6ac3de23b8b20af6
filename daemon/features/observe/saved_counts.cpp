#include "daemon/features/observe/saved_counts.hpp"

#include <fcntl.h>

#include <cstring>

namespace tailfin::daemon {
namespace {

struct SavedCount {
  uint64_t stream;
  model::Nanos cpu_time;
};

}  // namespace

SavedCounts::SavedCounts(std::string path) : path_(std::move(path)) {
  const std::string bytes = ReadWholeFile(path_).value_or("");
  for (size_t at = 0; at + sizeof(SavedCount) <= bytes.size(); at += sizeof(SavedCount)) {
    SavedCount saved{};
    memcpy(&saved, &bytes[at], sizeof saved);
    if (saved.cpu_time >= 0) earlier_[saved.stream] = saved.cpu_time;
  }
}

std::optional<model::Nanos> SavedCounts::FindEarlier(uint64_t stream) const {
  const auto found = earlier_.find(stream);
  return found != earlier_.end() ? std::optional(found->second) : std::nullopt;
}

void SavedCounts::Save(uint64_t stream, model::Nanos cpu_time) {
  std::unique_lock lock(mutex_);
  if (!file_) {
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  }
  const auto [entry, is_new] = places_.try_emplace(stream, places_.size());
  if (is_new && !free_places_.empty()) {
    entry->second = free_places_.back();
    free_places_.pop_back();
  }
  const auto offset = static_cast<off_t>(entry->second * sizeof(SavedCount));
  const int file = file_.get();
  lock.unlock();
  const SavedCount saved{stream, cpu_time};
  std::ignore = pwrite(file, &saved, sizeof saved, offset);
}

void SavedCounts::Release(uint64_t stream) {
  const std::lock_guard lock(mutex_);
  if (const auto released = places_.extract(stream)) free_places_.push_back(released.mapped());
}

}  // namespace tailfin::daemon
