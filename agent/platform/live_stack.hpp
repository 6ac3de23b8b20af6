#pragma once

#include <cstdint>

namespace tailfin::agent {

// Reads the calling thread's stack for a walk, which may follow a wild pointer, and never faults.
// The thread's own stack is checked once and remembered. Any other page, such as a coroutine's or
// an alternate signal stack's, is checked with the kernel in each walk. Changes errno.
class LiveStack {
 public:
  explicit LiveStack(uint64_t sp);

  // The sanitizers would object to reading other functions' frames.
  [[gnu::no_sanitize_address, gnu::no_sanitize_thread]] bool Read(uint64_t address,
                                                                  uint64_t& word) {
    if (address - begin_ >= size_ && !MoveTo(address)) [[unlikely]] {
      return false;
    }
    if (address % sizeof word != 0) return false;
    word = *reinterpret_cast<const uint64_t*>(address);
    return true;
  }

 private:
  bool MoveTo(uint64_t address);

  // What is known to be readable.
  uint64_t begin_ = 0;
  uint64_t size_ = 0;
};

}  // namespace tailfin::agent
