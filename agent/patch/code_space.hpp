// Executable memory at chosen distances from the host's code.
#pragma once

#include <sys/mman.h>

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "common/settings/address_space.hpp"

namespace tailfin::agent {

inline constexpr uint64_t kCodePageSize = kSmallestPage;

// Memory above the program's break caps the heap there. So a search for an address goes in rounds,
// which offer the same candidates: the first round admits those that leave the heap ample room, and
// each later one the best of the rest.
class HeapRoom {
 public:
  static constexpr uint64_t kAmple = uint64_t{4} << 30;

  // No round admits an address that leaves less than `least`.
  HeapRoom(uint64_t program_break, uint64_t least) : break_(program_break), least_(least) {}

  bool Admits(uint64_t address);
  // False if no candidate is left.
  bool BeginNextRound();

 private:
  uint64_t break_;
  uint64_t least_;
  uint64_t wanted_ = kAmple;
  std::optional<uint64_t> next_best_;
};

// Nothing is ever given back, since a thread may be in it at any later time.
class CodeSpace {
 public:
  // When the heap cannot grow, libc's malloc turns to mmap. Other code that moves the break may
  // have no other source of memory, and is assumed to exist until this says otherwise.
  void SetHostMovesBreak(bool moves) { host_moves_break_ = moves; }
  HeapRoom BeginSearch() const;

  // Each gives 0 if there is no room. Within `reach` bytes:
  uint64_t TakeNear(uint64_t address, size_t size, uint64_t reach = 1 << 30);
  // Beginning at `first`, `last` or in between:
  uint64_t TakeWithin(uint64_t first, uint64_t last, size_t size, HeapRoom& room);

  static bool Write(uint64_t address, std::string_view bytes);

 private:
  struct Arena {
    uint64_t next;
    uint64_t end;
  };
  using UsedBytes = std::bitset<kCodePageSize>;

  bool MapAt(uint64_t address, size_t size, HeapRoom& room);

  std::map<uint64_t, Arena> arenas_;
  std::map<uint64_t, UsedBytes> pages_;
  bool host_moves_break_ = true;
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
