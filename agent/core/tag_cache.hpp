// The tags of stacks and long strings, which have no place of their own for one. Losing a tag only
// repeats a definition, so the table may be exchanged while threads use it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/platform/growing.hpp"

namespace tailfin::agent {

class TagCache {
 public:
  // `key` is a well-mixed hash.
  std::atomic<uint64_t>& For(uint64_t key) {
    auto* const large = large_.get();
    return large != nullptr ? (*large)[(key >> 32) % large->size()]
                            : small_[(key >> 32) % small_.size()];
  }
  // For a process that records more than samples. Without the memory, the small table goes on.
  void Enlarge() { large_.Ensure(); }

 private:
  std::array<std::atomic<uint64_t>, 1 << 11> small_{};
  Lazy<std::array<std::atomic<uint64_t>, 1 << 14>> large_;
};

inline constinit TagCache tag_cache;

}  // namespace tailfin::agent
