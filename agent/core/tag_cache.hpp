// The tags of artifacts that have no place of their own for one, such as stacks and long strings.
// Losing a tag only repeats a definition, so the table may be exchanged while threads use it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/platform/growing.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

class TagCache {
 public:
  struct Entry {
    // Many artifacts share it. A writer's release store, after the commit of a definition, pairs
    // with the acquire load of each writer that relies on that definition.
    std::atomic<uint64_t>& tag;
    uint64_t announced;  // What the tag holds if this artifact has been defined in this epoch.
  };

  // Neighbouring epochs differ in a few bits, and so may two ids; artifacts of two kinds may even
  // have the same id. If such differences could cancel out, one artifact would pass for another and
  // never be defined. So the kind and the id are hashed before the epoch is added.
  Entry Find(wire::Artifact kind, wire::TraceId id, wire::Epoch epoch) {
    uint64_t key = id ^ static_cast<uint64_t>(kind) * 0xd6e8feb86659fd93;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    auto* const large = large_.get();
    return {large != nullptr ? (*large)[(key >> 32) % large->size()]
                             : small_[(key >> 32) % small_.size()],
            key ^ epoch};
  }
  // For a process that records more than samples. Without the memory, the small table goes on.
  void Enlarge() { large_.Ensure(); }

 private:
  std::array<std::atomic<uint64_t>, 1 << 11> small_{};
  Lazy<std::array<std::atomic<uint64_t>, 1 << 14>> large_;
};

inline constinit TagCache tag_cache;

}  // namespace tailfin::agent
