#include "agent/patch/code_space.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "agent/platform/own_memory.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): glibc's own name.

namespace tailfin::agent {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kGiB = 1 << 30;
constexpr uint64_t kArenaSize = 256 << 10;
constexpr uint64_t kStubAlignment = 16;
// Far below the kernel's limit on mappings, which is the host's to use.
constexpr size_t kMaxMappings = 8192;
constexpr int kProtection = PROT_READ | PROT_EXEC;

uint64_t PageOf(uint64_t address) { return address & ~(kCodePageSize - 1); }

bool IsInTheWay(uint64_t address) {
  // A null pointer with an offset must still fault.
  if (address < kMiB || address >> kAddressBits != 0) return true;
  rlimit stack{};
  getrlimit(RLIMIT_STACK, &stack);
  const uint64_t below_stack = reinterpret_cast<uint64_t>(__libc_stack_end) - address;
  return below_stack < std::min<uint64_t>(stack.rlim_cur, 64 * kGiB) + 120 * kMiB;
}

}  // namespace

bool Protect(uint64_t address, size_t size, int protection) {
  const uint64_t first = address - address % getpagesize();
  return mprotect(reinterpret_cast<void*>(first), address + size - first, protection) == 0;
}

bool HeapRoom::Admits(uint64_t address) {
  const uint64_t room = address < break_ ? kAmple : std::min(address - break_, kAmple);
  if (least_ <= room && room < wanted_) next_best_ = std::max(next_best_.value_or(0), room);
  return room == wanted_;
}

bool HeapRoom::BeginNextRound() {
  if (!next_best_) return false;
  wanted_ = *next_best_;
  next_best_.reset();
  return true;
}

HeapRoom CodeSpace::BeginSearch() const {
  // The kernel puts the heap of a program with a fixed address anywhere in the first gigabyte,
  // which is also where its jumps land. In one start of eight a landing is closer than 128 MiB.
  return {PageOf(syscall(SYS_brk, 0)), host_moves_break_ ? 128 * kMiB : 0};
}

bool CodeSpace::Write(uint64_t address, std::string_view bytes) {
  return WhileWritable(address, bytes.size(), kProtection, [&] {
    memcpy(reinterpret_cast<void*>(address), bytes.data(), bytes.size());
    __builtin___clear_cache(reinterpret_cast<char*>(address),
                            reinterpret_cast<char*>(address + bytes.size()));
  });
}

bool CodeSpace::MapAt(uint64_t address, size_t size, HeapRoom& room) {
  if (arenas_.size() + pages_.size() >= kMaxMappings) return false;
  if (!room.Admits(address) || IsInTheWay(address)) return false;
  void* const code = mmap(reinterpret_cast<void*>(address), size, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (code == MAP_FAILED) return false;
  UndoFutureLock(code, size);
  if (!Protect(address, size, kProtection)) return munmap(code, size), false;
  NoteOwnMemory(code, size);
  return true;
}

uint64_t CodeSpace::TakeNear(uint64_t address, size_t size, uint64_t reach) {
  size = (size + kStubAlignment - 1) & ~(kStubAlignment - 1);
  const uint64_t lowest = address - std::min(address, reach - kArenaSize);
  for (auto at = arenas_.lower_bound(lowest);
       at != arenas_.end() && at->second.end < address + reach; ++at) {
    Arena& arena = at->second;
    if (size <= arena.end - arena.next) return (arena.next += size) - size;
  }
  const uint64_t base = address & ~(kArenaSize - 1);
  HeapRoom room = BeginSearch();
  do {
    for (uint64_t distance = kArenaSize; distance < reach - 2 * kArenaSize;
         distance += std::max(kArenaSize, distance / 16 & ~(kArenaSize - 1))) {
      for (const uint64_t begin : {base - distance, base + distance}) {
        if (!MapAt(begin, kArenaSize, room)) continue;
        arenas_[begin] = {begin + size, begin + kArenaSize};
        return begin;
      }
    }
  } while (room.BeginNextRound());
  return 0;
}

uint64_t CodeSpace::TakeWithin(uint64_t first, uint64_t last, size_t size, HeapRoom& room) {
  const auto take = [&](uint64_t page, UsedBytes& used) -> uint64_t {
    size_t run = 0;
    for (uint64_t at = std::max(first, page); at < page + kCodePageSize && at - run <= last; ++at) {
      run = used[at - page] ? 0 : run + 1;
      if (run < size) continue;
      for (size_t back = 0; back < size; ++back) used.set(at - page - back);
      return at + 1 - size;
    }
    return 0;
  };
  for (auto at = pages_.lower_bound(PageOf(first)); at != pages_.end() && at->first <= last; ++at) {
    if (const uint64_t address = take(at->first, at->second)) return address;
  }
  // From the top, since the windows of the functions that follow lie a little higher.
  const uint64_t step = std::max(kCodePageSize, PageOf((last - first) / 16));
  for (uint64_t page = PageOf(last); page - PageOf(first) <= PageOf(last) - PageOf(first);
       page -= step) {
    const bool fits = std::max(first, page) + size <= page + kCodePageSize;
    if (fits && MapAt(page, kCodePageSize, room)) return take(page, pages_[page]);
  }
  return 0;
}

}  // namespace tailfin::agent
