// The way of new bytes to the disk: make room, write, and then count them.
#pragma once

#include <string>
#include <string_view>

#include "daemon/store/accounts.hpp"
#include "daemon/store/auditor.hpp"
#include "daemon/store/chunk_feed.hpp"
#include "daemon/store/evictor.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::daemon::store {

class Appender {
 public:
  struct Parts {
    const Site& site;
    const Budget& budget;
    Catalog& catalog;
    Evictor& evictor;
    Auditor& auditor;
    Accounts& accounts;
    ChunkFeed& feed;
  };

  explicit Appender(const Parts& parts) : parts_(parts) {}

  // Repository's functions of the same names say what these do.
  void Append(uint64_t id, model::Nanos start, bool is_first, std::string_view records,
              const tfin::ChunkTotals& totals, bool seals);
  void ReserveJournal(uint64_t id, uint64_t size);
  void WriteNote(uint64_t id, const std::string& name, std::string_view bytes);

  // Makes final the open chunks that have a start in this range. They get no index.
  void CloseChunks(const StreamHandle& handle, model::TimeRange starts);
  // Adds to the user's account what a chunk has gained, and announces it if it is final.
  void Announce(uid_t owner, const FinalChunk& chunk, const StoredChunk& before = {});

 private:
  Budget::Reservation MakeRoomOrThrow(uint64_t room, uint64_t size);
  [[noreturn]] void ThrowDiskIsFull() const;
  void CloseAbandonedChunks(const StreamHandle& handle, model::Nanos now);
  // Gives the chunk as it stays, if any of it does.
  std::optional<StoredChunk> CloseAfterFailure(Stream& stream, model::Nanos start);

  const Parts parts_;
};

}  // namespace tailfin::daemon::store
