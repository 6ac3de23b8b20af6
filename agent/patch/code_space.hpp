// Executable memory at chosen distances from the host's code.
#pragma once

#include <sys/mman.h>

#include <bitset>
#include <cstdint>
#include <map>
#include <string_view>

namespace tailfin::agent {

inline constexpr uint64_t kCodePageSize = 4096;

// Nothing is ever given back, since a thread may be in it at any later time.
class CodeSpace {
 public:
  // Memory above the program's break caps the heap there, after which malloc turns to mmap. So
  // callers try these in order: 4 GiB above the break, 128 MiB above it, and anywhere above it. The
  // last is the same as the second in a program that calls `sbrk` itself.
  enum class Heap { kKeepClear, kMayCap, kMayCapAtOnce };
  static constexpr Heap kHeapChoices[] = {Heap::kKeepClear, Heap::kMayCap, Heap::kMayCapAtOnce};

  // Each gives 0 if there is no room. Within 1 GiB:
  uint64_t TakeNear(uint64_t address, size_t size);
  // Beginning at `first`, `last` or in between:
  uint64_t TakeWithin(uint64_t first, uint64_t last, size_t size, Heap heap);

  static bool Write(uint64_t address, std::string_view bytes);

 private:
  struct Arena {
    uint64_t next;
    uint64_t end;
  };
  using UsedBytes = std::bitset<kCodePageSize>;

  bool MapAt(uint64_t address, size_t size, Heap heap);

  std::map<uint64_t, Arena> arenas_;
  std::map<uint64_t, UsedBytes> pages_;
};

bool Protect(uint64_t address, size_t size, int protection);

// Runs `write` while the pages are writable as well. They stay executable throughout.
template <class Write>
bool WhileWritable(uint64_t address, size_t size, int usual_protection, const Write& write) {
  if (!Protect(address, size, usual_protection | PROT_WRITE)) return false;
  write();
  Protect(address, size, usual_protection);
  return true;
}

}  // namespace tailfin::agent
