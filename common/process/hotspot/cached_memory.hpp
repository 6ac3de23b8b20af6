// Another process's memory, for readers that follow many small pointers. Each page is fetched once.
//
// The memory may hold anything, so the work between two calls of Forget is bounded. Past the
// bounds, and where there is no memory, every byte reads as zero.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tailfin::hotspot {

class CachedMemory {
 public:
  // Stands in for a thread's stack, which has changed since.
  struct StackCopy {
    uint64_t limit = 0, base = 0;  // The whole stack. Only what `bytes` has of it can be read.
    uint64_t begin = 0;
    std::string_view bytes = {};
  };

  explicit CachedMemory(pid_t pid) : pid_(pid) {}

  pid_t pid() const { return pid_; }
  void Read(uint64_t address, void* to, size_t size);
  // These two give at most kLongestText bytes, which last until Forget.
  std::string_view Bytes(uint64_t address, size_t size);
  std::string_view Text(uint64_t address);

  void UseStack(const StackCopy& stack) { stack_ = stack; }
  // Whatever is read after this call is at least as new as the call.
  void Forget();
  // For work that repeats: reads what was used between the last call and the Forget after it.
  void ReadAhead();

  static constexpr size_t kLongestText = 1024;

 private:
  // From `address` to the end of its page; empty if that cannot be read.
  std::string_view RestOfPage(uint64_t address);

  pid_t pid_;
  StackCopy stack_;
  std::unordered_map<uint64_t, std::string> pages_;
  std::array<std::pair<uint64_t, std::string_view>, 64> recent_{};  // Of those, for speed.
  std::vector<uint64_t> used_;                                      // For ReadAhead.
  bool notes_use_ = false;
  std::deque<std::string> joined_;  // Texts that lie in two pages.
  size_t reads_ = 0;
};

}  // namespace tailfin::hotspot
