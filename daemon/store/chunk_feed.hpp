// Tells subscribers of each chunk that has become final: it is on disk, and gains no more events.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "daemon/store/lock.hpp"
#include "daemon/store/stored_stream.hpp"

namespace tailfin::daemon {

// The stream and the start name the chunk for good. Its file may be repacked, merged or evicted at
// any time, so a subscriber reads it as a dump does: through FindToRead and tfin::ChunkLocator.
struct FinalChunk {
  uint64_t stream;
  model::Nanos start;
  StoredChunk facts;
};

using OnFinalChunk = std::function<void(const FinalChunk&)>;
// When its last copy has gone, no call is under way and none follows.
using ChunkSubscription = std::shared_ptr<void>;

namespace store {

class ChunkFeed {
 public:
  ChunkSubscription Subscribe(OnFinalChunk on_final) {
    const std::unique_lock lock(mutex_);
    const auto entry = subscribers_.insert(subscribers_.end(), std::move(on_final));
    const auto unsubscribe = [this, entry](void* /*subscriber*/) {
      const std::unique_lock leaving(mutex_);
      subscribers_.erase(entry);
    };
    return {&*entry, unsubscribe};
  }

  void Publish(const FinalChunk& chunk) const {
    Mutex::AssertNoneHeld();
    const std::shared_lock lock(mutex_);
    for (const OnFinalChunk& on_final : subscribers_) on_final(chunk);
  }

 private:
  mutable std::shared_mutex mutex_;  // Publishers share it, so they never wait for each other.
  std::list<OnFinalChunk> subscribers_;
};

}  // namespace store
}  // namespace tailfin::daemon
