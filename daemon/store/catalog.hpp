// Which streams there are. All are in the index. Those that last, or that somebody is using, are in
// memory too; the others are read from their records when they are wanted.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "daemon/store/budget.hpp"
#include "daemon/store/stream.hpp"

namespace tailfin::daemon::store {

class Catalog;

// Keeps a stream in memory. It must not end under a lock that streams share.
class StreamHandle {
 public:
  StreamHandle() = default;
  StreamHandle(StreamHandle&& other) noexcept
      : catalog_(other.catalog_), stream_(std::exchange(other.stream_, nullptr)) {}
  StreamHandle& operator=(StreamHandle&& other) noexcept {
    std::swap(catalog_, other.catalog_);
    std::swap(stream_, other.stream_);
    return *this;
  }
  ~StreamHandle();

  explicit operator bool() const { return stream_ != nullptr; }
  Stream* operator->() const { return stream_; }

 private:
  friend class Catalog;
  friend class StreamEdit;
  StreamHandle(Catalog& catalog, Stream& stream) : catalog_(&catalog), stream_(&stream) {}

  Catalog* catalog_ = nullptr;
  Stream* stream_ = nullptr;
};

// Holds a stream's folder lock. At its end the stream is saved, and the catalog and the budget
// learn what has changed.
class StreamEdit {
 public:
  explicit StreamEdit(const StreamHandle& handle);
  explicit StreamEdit(StreamHandle&&) = delete;
  StreamEdit(const StreamEdit&) = delete;
  StreamEdit& operator=(const StreamEdit&) = delete;
  ~StreamEdit();

  // False if the handle is empty, or the stream has been removed since that was made.
  explicit operator bool() const { return stream_ != nullptr && !stream_->is_removed(); }
  Stream* operator->() const { return stream_; }
  Stream& operator*() const { return *stream_; }

 private:
  Catalog* const catalog_;
  Stream* const stream_;
};

class Catalog {
 public:
  Catalog(const Site& site, Budget& budget) : site_(site), budget_(budget) {}

  // Takes over what an earlier daemon left: the folders, and these records from the reserve.
  // `visit` sees each stream once.
  void Load(std::vector<StreamRecord> spares,
            const std::function<void(const StreamHandle&)>& visit);
  void Add(const StreamIdentity& identity, const std::string& settings, bool is_sampled,
           bool makes_folder);
  // Empty if there is no such stream.
  StreamHandle Acquire(uint64_t id);

  // `on_recovered` is called, under the folder lock, for a stream that had left memory and whose
  // record or whole folder has gone since. It is set before any other thread runs.
  void OnRecovered(std::function<void(const Stream&)> on_recovered) {
    on_recovered_ = std::move(on_recovered);
  }
  // A repository that is not durable keeps streams of which only a count of evicted events is left.
  // This replaces all but the latest by one stream for each user, with pid 0 and their sum.
  void SumUpEmptied();

  // Calls a function of StreamIndex under the catalog's lock.
  template <class Function, class... Arguments>
  auto Ask(Function function, Arguments... arguments) {
    const std::lock_guard lock(mutex_);
    return (index_.*function)(arguments...);
  }

  // A stream is behind while it has a queue or a loss that waits for the disk.
  bool IsBehind(uint64_t id) const;
  std::vector<uint64_t> ListBehind() const;
  // Those whose file `stream` is missing or out of date.
  std::vector<uint64_t> ListUnsaved() const;
  // It changes whenever that list does, or a stream on it.
  uint64_t unsaved_version() const;
  // Whether a stream has gone altogether because its events were evicted.
  bool has_evicted_stream() const;

 private:
  friend class StreamHandle;
  friend class StreamEdit;

  struct Resident {
    Resident(const Site& site, uint32_t pid, uint64_t id) : stream(site, pid, id) {}

    Stream stream;
    // Set once, under the stream's folder lock, after the stream has been filled in. Acquire loads
    // it without that lock, and so sees the whole stream.
    std::atomic<bool> is_loaded{false};
    // Under the catalog's lock.
    size_t handles = 0;
    bool may_leave = true;
    bool is_emptied = false;
    uint64_t unsaved_revision = 0;
  };

  // Throws if the id is taken.
  StreamHandle AddResident(uint32_t pid, uint64_t id);
  void Publish(const Stream& stream);
  void Release(const Stream& stream);

  const Site& site_;
  Budget& budget_;
  std::function<void(const Stream&)> on_recovered_;
  std::mutex summing_mutex_;  // Taken before any other, so that only one thread begins a sum.
  mutable Mutex mutex_{LockRank::kShared};
  StreamIndex index_;
  std::unordered_map<uint64_t, std::unique_ptr<Resident>> residents_;
  std::unordered_set<uint64_t> behind_;
  std::unordered_set<uint64_t> unsaved_;
  std::deque<uint64_t> emptied_;  // Oldest first.
  uint64_t unsaved_version_ = 0;
  bool has_evicted_stream_ = false;
  // Publish stores it under the lock, and IsBehind loads it first to avoid the lock. A stream's own
  // thread always sees what it has published itself.
  std::atomic<bool> is_any_behind_{false};
};

}  // namespace tailfin::daemon::store
