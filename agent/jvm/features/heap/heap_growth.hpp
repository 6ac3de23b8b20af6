// Tells from the heap's use after each collection whether it may be leaking. Only then is it worth
// taking the JVM's one capability to sample the heap, which another profiler may want.
#pragma once

#include <cstdint>

namespace tailfin::jvm {

class HeapGrowth {
 public:
  enum class Stage : uint8_t {
    kCalm,
    kGrowing,  // New objects are sampled and watched.
    kStalled,  // It is still full but has stopped growing, so the samples so far are only watched.
  };

  // `alarming` is the share of the largest heap from which growth counts.
  explicit constexpr HeapGrowth(double alarming) : alarming_(alarming) {}

  // `now` is in nanoseconds.
  Stage Note(double share, int64_t now) {
    constexpr double kLeastRise = 0.002, kNearlyFull = 0.95;
    constexpr int64_t kLongestRest = 600'000'000'000;
    const bool is_low = share < 0.7 * alarming_;
    if (share > highest_ + kLeastRise) {
      ++rises_;
      highest_ = share;
      risen_at_ = now;
    } else if (is_low && share < highest_) {
      rises_ = 0;
      highest_ = share;
    }
    // A change takes a thread of the JVM, for whose object a full heap may have no room.
    if (share > kNearlyFull) return stage_;
    if (is_low) return stage_ = Stage::kCalm;
    if (risen_at_ == now && rises_ >= 2 && share >= alarming_) return stage_ = Stage::kGrowing;
    if (stage_ == Stage::kGrowing && now - risen_at_ > kLongestRest) stage_ = Stage::kStalled;
    return stage_;
  }

 private:
  double alarming_;
  double highest_ = 0;
  int rises_ = 0;
  int64_t risen_at_ = 0;
  Stage stage_ = Stage::kCalm;
};

}  // namespace tailfin::jvm
