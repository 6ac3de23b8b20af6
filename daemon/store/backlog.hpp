// What the disk has refused: chunks that wait in bounded memory, and the count of those that could
// not. Each stream has its own queue and losses. This writes them, and keeps their sum in bounds.
#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/store/appender.hpp"

namespace tailfin::daemon::store {

class Backlog {
 public:
  struct Parts {
    Catalog& catalog;
    Evictor& evictor;
    Snapshots& snapshots;
    Appender& appender;
  };

  explicit Backlog(const Parts& parts) : parts_(parts) {}

  // Repository's functions of the same names say what these do.
  void Queue(uint64_t id, std::string chunk, const tfin::ChunkTotals& totals);
  void QueueBatch(model::Chunk chunk, const model::Batch& batch);

  // Writes what the disk takes now.
  void Retry();
  // As the daemon ends: turns every queue into a loss, which the stream's record then keeps.
  void GiveUpAll();

 private:
  enum class Outcome { kDone, kRefused };

  struct Owner {
    uint64_t bytes = 0;
    std::set<std::pair<uint64_t, uint64_t>> streams;  // Queued bytes and id.
  };

  Outcome WriteAll(const StreamHandle& handle);
  // Nothing if it has written something.
  std::optional<Outcome> WriteOldest(const StreamHandle& handle);
  void DiscardExcess();
  // Gives the number of events that are lost by this.
  uint64_t DiscardQueue(Stream& stream, std::string_view cause);
  void Retire(uint64_t id);
  // After the stream's queue has changed, under its folder lock.
  void Recount(const Stream& stream, uint64_t bytes_before);

  const Parts parts_;
  Mutex mutex_{LockRank::kShared};
  uint64_t bytes_ = 0;
  std::map<uid_t, Owner> owners_;
};

}  // namespace tailfin::daemon::store
