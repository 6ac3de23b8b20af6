// Turns what the counters of format/wire/profile.hpp have gained into events.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "daemon/features/profile/profile_rows.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/ingest/shared_memory.hpp"

namespace tailfin::daemon {

class ProfileReader {
 public:
  // The value counts as reported once the next block is on disk.
  using Stage = std::function<void(wire::Progress& progress, uint64_t value)>;

  explicit ProfileReader(const SharedMemory& memory) : memory_(memory) {}

  std::span<wire::ProfileCell> cells() const;
  bool IsDue() const;
  // The events are dated `until`, if that is neither in the future nor before the last reading.
  void Read(ChunkSeries& series, model::Nanos until, const Stage& stage,
            const std::function<void()>& write_block);

 private:
  ProfileRows& Rows(ChunkSeries& series, const wire::ProfileArea& area,
                    const ProfileReading& reading);

  const SharedMemory& memory_;
  model::Nanos due_at_ = 0;  // By the steady clock.
  std::optional<ProfileRows> rows_;
  uint64_t generation_ = 0;  // Of their chunk.
};

}  // namespace tailfin::daemon
