// A traced function returns to a thunk of the agent's, and not to its caller. A stack walk must
// know the real return address behind each thunk, so whoever makes thunks publishes them here.
#pragma once

#include <atomic>
#include <cstdint>

#include "common/walk/native/return_thunk.hpp"

namespace tailfin::agent {

class ReturnThunks {
 public:
  // Call it once, before any of the thunks is on a stack. `real_returns` has an entry for each.
  void Publish(const walk::ReturnThunk* thunks, size_t count, const uint64_t* real_returns) {
    real_returns_ = real_returns;
    begin_ = reinterpret_cast<uint64_t>(thunks);
    end_.store(begin_ + count * sizeof *thunks, std::memory_order_release);
  }

  // Gives 0 unless `pc` is in a thunk.
  uint64_t RealReturn(uint64_t pc) const {
    if (pc >= end_.load(std::memory_order_acquire) || pc < begin_) return 0;
    return real_returns_[(pc - begin_) / sizeof(walk::ReturnThunk)];
  }

 private:
  const uint64_t* real_returns_ = nullptr;
  uint64_t begin_ = 0;
  // The store in Publish releases the two fields above to the load in RealReturn.
  std::atomic<uint64_t> end_{0};
};

inline constinit ReturnThunks return_thunks;

}  // namespace tailfin::agent
