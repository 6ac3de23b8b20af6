// The work that takes too long for a thread that drains, or that nobody else would ask for. It goes
// in rounds that give each kind of work a short turn, and none of it looks at all streams.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

#include "daemon/store/backlog.hpp"
#include "daemon/store/compactor.hpp"
#include "daemon/store/reserve.hpp"

namespace tailfin::daemon::store {

class Maintenance {
 public:
  struct Parts {
    const Site& site;
    Budget& budget;
    Catalog& catalog;
    Snapshots& snapshots;
    Evictor& evictor;
    Auditor& auditor;
    Backlog& backlog;
    Reserve& reserve;
    Compactor& compactor;
    ChunkFeed& feed;
  };

  explicit Maintenance(const Parts& parts);
  ~Maintenance() { Stop(); }

  // On a thread of its own: a round each second, and more while there is work.
  void Start();
  void Stop();
  // Begins a round now.
  void Wake();
  // Does all that is due, on the caller's thread.
  void RunToCompletion();
  // Has the stream's small chunks merged once they have aged.
  void ScheduleMerge(const StreamHandle& handle);
  // Before Start: has the first round sync the chunks that recovery has sealed.
  void ScheduleSyncOfRecovered(const StreamHandle& handle);
  // After Stop: syncs all that waits for that.
  void SyncAll();

 private:
  struct Sealed {
    uint64_t stream;
    model::Nanos start;
    // For a chunk that is to be repacked. A stream that left memory would forget its readers.
    StreamHandle handle;
  };
  struct Merge {
    uint64_t stream;
    model::Nanos since;  // On the steady clock.
    model::Nanos from = 0;
  };

  void OnFinalChunk(const FinalChunk& chunk);
  void Run();
  // These give true if there is more to do.
  bool RunRound(bool is_new_second);
  bool SyncChunks();
  bool RepackChunks();
  bool MergeChunks();
  void SyncFiles(const std::vector<std::string>& paths) const;
  std::optional<std::string> PathOf(const Sealed& sealed) const;
  static void Sync(const std::string& path);
  std::optional<Sealed> TakeUnsynced();

  const Parts parts_;
  // Held for a round, over its file operations. No stream ever waits for it.
  std::mutex round_mutex_;
  std::deque<Sealed> to_repack_;
  std::vector<std::string> recovered_paths_;
  std::string last_trouble_;

  Mutex mutex_{LockRank::kShared};
  std::condition_variable_any signal_;
  bool is_woken_ = false;
  bool is_stopping_ = false;
  std::deque<Sealed> to_sync_;
  size_t waiting_for_repack_ = 0;
  std::deque<Merge> to_merge_;
  std::unordered_set<uint64_t> scheduled_merges_;

  std::thread thread_;
  ChunkSubscription subscription_;
};

}  // namespace tailfin::daemon::store
