// What the repository knows of a stream, as a value that callers get a copy of.
#pragma once

#include <unistd.h>

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/model/loss.hpp"
#include "format/model/sink.hpp"

namespace tailfin::control {
class Stream;
}

namespace tailfin::daemon {

struct StreamIdentity {
  model::Process process;
  std::string boot;
  uint64_t process_start = 0;
  model::Nanos began = 0;
  bool is_outside = false;
  uid_t owner = geteuid();
  std::vector<std::string> cgroups = {};
  std::vector<std::string> rules = {};  // The selectors of the standing rules that have chosen it.
  bool is_by_rule = false;              // One of them has begun it.

  // The stream's record and the daemon's replies have these fields in common.
  template <class Message>
  void Save(Message& message) const {
    message.set_id(process.stream);
    message.set_pid(process.pid);
    message.set_name(process.name);
    message.set_host(process.host);
    message.set_container(process.container);
    message.set_program(process.program);
    message.set_parent(process.parent);
    settings::SaveLabels(process.labels, message);
    message.set_process_start(process_start);
    message.set_boot(boot);
    message.set_began(began);
    message.set_is_outside(is_outside);
    message.set_owner(owner);
    message.mutable_cgroups()->Add(cgroups.begin(), cgroups.end());
    message.mutable_rules()->Add(rules.begin(), rules.end());
    message.set_is_by_rule(is_by_rule);
  }
};

// A chunk's file. Later chunks may have been merged into it, and the counts then include them.
struct StoredChunk {
  uint64_t size = 0;
  model::TimeRange range = model::TimeRange::Empty();
  uint64_t events = 0;
  uint64_t dropped = 0;
  uint64_t last_serial = 0;
  bool is_sealed = false;
  bool is_unmergeable = false;
  uint32_t appends = 0;
  uint32_t merged_chunks = 0;          // How many lie behind the first.
  model::Nanos last_merged_start = 0;  // The highest start among those.
  uint64_t loss_records = 0;           // Among `events`.

  // What is lost with the chunk: its events, and those that it counts as dropped. A record of a
  // loss stands for its count, and is not one more.
  uint64_t EventsAtStake() const { return events - loss_records + dropped; }
  // The time from which `--keep` counts, for the file that has this start.
  model::Nanos LastTime(model::Nanos start) const {
    return std::max({start, last_merged_start, range.to});
  }
  // Adds a chunk whose bytes now lie behind those of this file.
  void Absorb(model::Nanos start, const StoredChunk& chunk);
};

// A loss that is in no chunk on disk yet.
struct StoredLoss {
  model::TimeRange range;
  std::string cause;
  uint64_t events = 0;  // 0 marks a gap of unknown size.
  uint64_t bytes = 0;

  model::Loss View() const { return {range, cause, events, bytes}; }
};

// The list stays short, since a stream's record holds it. So the store's own losses become one for
// each cause, and the others do once there are many.
void AddLoss(StoredLoss loss, std::vector<StoredLoss>& losses);

// A sealed chunk that the disk has refused.
struct QueuedChunk {
  StoredChunk facts;
  std::shared_ptr<const std::string> bytes;
  model::TimeRange event_range;         // Without the records of losses.
  std::vector<StoredLoss> losses = {};  // Those records.

  // Adds what it costs to give the chunk up. The losses that it tells of keep their own cause and
  // time. Gives the number of events that are lost to `cause`.
  uint64_t CountAsLost(std::string_view cause, std::vector<StoredLoss>& into) const;
};

// For all streams together.
inline constexpr uint64_t kMaxQueuedBytes = 32 << 20;

inline constexpr std::string_view kChunkIsMissing = "a chunk was deleted or cut short";
inline constexpr std::string_view kChunkIsUnreadable = "a chunk cannot be read";
inline constexpr std::string_view kDiskTookNoMore = "the disk took no more";
inline constexpr std::string_view kDiskTookNoMoreUntilEnd =
    "the disk took no more, and the daemon ended before it had room again";
// The losses that the store itself finds. Files hold positions in this list, so add only at its
// end.
inline constexpr std::array kLossCauses{kChunkIsMissing, kChunkIsUnreadable, kDiskTookNoMore,
                                        kDiskTookNoMoreUntilEnd};

struct StoredStream {
  StreamIdentity identity;
  std::string folder;
  std::string settings = {};
  model::Nanos ended = 0;
  uint64_t evicted_events = 0;
  model::Nanos evicted_until = 0;
  bool is_sampled = false;  // From outside, at present.
  std::string ending = {};  // Such as "killed by SIGSEGV"; empty for an exit.
  uint64_t chunk_bytes = 0;
  std::map<model::Nanos, StoredChunk> chunks = {};  // By start.
  // What is in no chunk on disk yet.
  std::list<QueuedChunk> queued = {};
  uint64_t queued_bytes = 0;
  std::vector<StoredLoss> losses = {};

  bool is_behind() const { return !queued.empty() || !losses.empty(); }
  // The losses and the queue, as the bytes of a recording.
  std::string UnwrittenChunks() const;
  void AddLoss(const StoredLoss& loss) { daemon::AddLoss(loss, losses); }
  std::string IdentityPath() const { return folder + "/stream"; }
  std::string ChunkPath(model::Nanos start) const;
  std::string JournalPath() const { return folder + "/definitions"; }
  uint64_t LastSerial() const;
  // Up to this time, events have reached the disk or are counted as lost.
  model::Nanos LastEvent() const;
  // Up to this time the process is known to have lived, though events may have waited in its
  // memory.
  model::Nanos LastKnownTime() const;
  void Describe(control::Stream& message, bool with_chunks) const;
};

uid_t OwnerOf(const control::Stream& message);

}  // namespace tailfin::daemon
