// The daemon's side of format/wire/layout.hpp, as small and as strict as it can be. It fails the
// running test on any record that is not whole, and on any event that names something undefined.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "format/wire/clock.hpp"
#include "format/wire/mapping.hpp"

namespace tailfin::testing {

struct PoolEvent {
  std::string type;  // "call" for a wire::CallRecord, whose one number is its method.
  wire::Epoch epoch = 0;
  wire::TraceId thread = 0;
  uint32_t slot = 0;
  wire::Ticks start = 0;
  wire::Ticks end = 0;
  wire::TraceId stack = 0;
  std::vector<uint64_t> numbers;
  std::vector<std::string> texts;  // A null string is "(null)".
  uint64_t span = 0;               // Of its request context.
};

class PoolReader {
 public:
  // Blocks of earlier epochs than the present one are freed unread.
  explicit PoolReader(const wire::Mapping& memory)
      : memory_(memory), first_epoch_(memory.header().epoch) {}

  // Adds what has been committed to `events`, and takes back closed and abandoned blocks.
  void Drain();
  // Frees the blocks that have been taken back, and fails if a writer has touched one since.
  void FreeBlocks();
  void AdvanceEpoch();
  // All three, so that whatever no writer holds is free.
  void Rotate();

  // Whether a write that was in progress at the last advance still is.
  bool HasStraggler();
  size_t ClaimedBytes() const;
  std::vector<const wire::BlockHeader*> Blocks() const;
  size_t TimesDefined(wire::Artifact kind) const;
  uint64_t Lost(wire::LossCause cause) const;

  std::vector<PoolEvent> events;

 private:
  struct Definition {
    std::vector<uint64_t> numbers;
    std::vector<std::string> texts;
  };
  struct Unresolved {
    std::string record;
    wire::Epoch epoch;
    wire::TraceId thread;
    uint32_t slot;
  };
  struct Straggler {
    uint32_t slot;
    uint32_t lane;
    uint32_t count;
  };

  size_t UnitOf(const wire::BlockHeader* block) const;
  void ReadBlocks();
  void ReadRecords(const wire::BlockHeader& block, std::string_view records);
  const Definition* Find(wire::Epoch epoch, wire::Artifact kind, wire::TraceId id) const;
  void Resolve(const Unresolved& unresolved);

  const wire::Mapping& memory_;
  const wire::Epoch first_epoch_;
  wire::Epoch fenced_ = 0;
  std::vector<Straggler> stragglers_;
  std::map<size_t, std::string> read_;        // The records of each block, by its first unit.
  std::map<size_t, std::string> taken_back_;  // The whole of each such block.
  std::map<std::tuple<wire::Epoch, wire::Artifact, wire::TraceId>, Definition> definitions_;
  std::set<wire::TraceId> methods_;
  std::map<wire::Artifact, size_t> times_defined_;
  std::vector<Unresolved> unresolved_;
};

// The shared memory of a child that still has its descriptor. It outlives the child.
class ChildMemory {
 public:
  explicit ChildMemory(pid_t child);
  ChildMemory(const ChildMemory&) = delete;
  ChildMemory& operator=(const ChildMemory&) = delete;
  ~ChildMemory() { mapping_.Release(munmap); }

  const wire::Mapping& mapping() const { return mapping_; }

 private:
  wire::Mapping mapping_;
};

}  // namespace tailfin::testing
