#include "agent/platform/live_stack.hpp"

#include <pthread.h>

#include <atomic>

#include "agent/platform/readable.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): glibc's own name.

namespace tailfin::agent {
namespace {

constexpr uint64_t kPage = 4096;
// A stack pointer farther than this from what is known is taken to be on another stack.
constexpr uint64_t kLongestCheck = 8 << 20;

// Only this thread and its signal handlers touch it, and each value is true by itself.
struct OwnStack {
  std::atomic<uint64_t> readable_from;  // Up to the top; 0 until the first walk.
  std::atomic<uint64_t> unreadable;     // A page below, so nothing under it is this stack.
};
constinit thread_local OwnStack own_stack{};

// glibc puts a thread's descriptor at the top of its stack. The first thread's is elsewhere, and
// its stack lies above every other mapping.
uint64_t TopAbove(uint64_t address) {
  const uint64_t self = pthread_self();
  return ((address < self ? self : reinterpret_cast<uint64_t>(__libc_stack_end)) | (kPage - 1)) + 1;
}

}  // namespace

LiveStack::LiveStack(uint64_t sp) {
  const uint64_t first = sp & ~(kPage - 1);
  uint64_t known = own_stack.readable_from.load(std::memory_order_relaxed);
  const uint64_t top = TopAbove(known != 0 ? known : sp);
  if (known == 0) known = top;
  if (first < known && known - first <= kLongestCheck &&
      first > own_stack.unreadable.load(std::memory_order_relaxed)) {
    uint64_t page = first;
    while (page < known && IsReadable(page)) page += kPage;
    if (page == known) known = first;
    (known == first ? own_stack.readable_from : own_stack.unreadable)
        .store(known == first ? first : page, std::memory_order_relaxed);
  }
  begin_ = known;
  size_ = top - known;
}

bool LiveStack::MoveTo(uint64_t address) {
  const uint64_t page = address & ~(kPage - 1);
  if (!IsReadable(page)) return false;
  if (page != begin_ + size_) size_ = 0;
  if (size_ == 0) begin_ = page;
  size_ += kPage;
  return true;
}

}  // namespace tailfin::agent
