#include "agent/platform/own_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "common/settings/address_space.hpp"

// The linker's names for the bounds of the library.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _end[];  // NOLINT

namespace tailfin::agent {
namespace {

constexpr size_t kPageBytes = kSmallestPage;

constexpr size_t PagesFor(size_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes; }

// A run of pages in one word, so that an entry of the record needs no partner. 0 is no run.
class PageRun {
 public:
  explicit PageRun(uint64_t word) : word_(word) {}
  PageRun(const void* memory, size_t size)
      : word_(reinterpret_cast<uintptr_t>(memory) / kPageBytes << kCountBits |
              PagesFor(size + -size % getpagesize())) {}

  uint64_t word() const { return word_; }
  uintptr_t begin() const { return (word_ >> kCountBits) * kPageBytes; }
  uintptr_t end() const { return begin() + word_ % (uint64_t{1} << kCountBits) * kPageBytes; }

 private:
  static constexpr int kCountBits = 28;
  uint64_t word_;
};

struct RunPage {
  // Set once. The exchange in NoteOwnMemory releases the new page to the loads of all readers.
  std::atomic<RunPage*> next;
  std::array<std::atomic<uint64_t>, kPageBytes / sizeof(uint64_t) - 1> runs;
};

constinit RunPage first_runs{};

template <class Visit>
void ForEachRun(const Visit& visit) {
  visit(PageRun(__ehdr_start, _end - __ehdr_start));
  for (const RunPage* page = &first_runs; page != nullptr; page = page->next) {
    if (page != &first_runs) visit(PageRun(page, sizeof *page));
    for (const std::atomic<uint64_t>& run : page->runs) visit(PageRun(run));
  }
}

// After mlockall(MCL_FUTURE) the kernel locks and populates each new mapping, or refuses one that
// exceeds RLIMIT_MEMLOCK. A mapping that grows keeps its own state, so this begins with one page.
void* MapUnlocked(size_t size, int flags, int descriptor) {
  void* const seed = mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (seed == MAP_FAILED) return nullptr;
  UndoFutureLock(seed, kPageBytes);
  void* const memory = size <= kPageBytes ? seed : mremap(seed, kPageBytes, size, MREMAP_MAYMOVE);
  if (memory != MAP_FAILED) return memory;
  const int error = errno;
  munmap(seed, kPageBytes);
  errno = error;
  return nullptr;
}

void* MapAnonymous(size_t size) {
  void* const memory = MapUnlocked(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  if (memory != nullptr) madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

}  // namespace

void* MapPrivate(size_t size) {
  void* const memory = MapAnonymous(size);
  if (memory != nullptr) NoteOwnMemory(memory, size);
  return memory;
}

void* MapShared(int descriptor, size_t size) {
  void* const memory = MapUnlocked(size, MAP_SHARED, descriptor);
  if (memory != nullptr) NoteOwnMemory(memory, size);
  return memory;
}

void UnmapPrivate(void* memory, size_t size) {
  if (memory == nullptr) return;
  ForgetOwnMemory(memory);
  munmap(memory, size);
}

void UndoFutureLock(void* memory, size_t size) {
  // Only locked pages refuse this advice. Sandboxes allow madvise more often than munlock.
  if (madvise(memory, size, MADV_DONTNEED) == 0 || errno != EINVAL) return;
  munlock(memory, size);
  madvise(memory, size, MADV_DONTNEED);
}

void NoteOwnMemory(void* memory, size_t size) {
  const uint64_t word = PageRun(memory, size).word();
  for (RunPage* page = &first_runs; page != nullptr; page = page->next) {
    for (std::atomic<uint64_t>& run : page->runs) {
      if (uint64_t free = 0; run == free && run.compare_exchange_strong(free, word)) return;
    }
    if (page->next != nullptr) continue;
    auto* const fresh = static_cast<RunPage*>(MapAnonymous(sizeof(RunPage)));
    RunPage* none = nullptr;
    if (fresh != nullptr && !page->next.compare_exchange_strong(none, fresh)) {
      munmap(fresh, sizeof *fresh);
    }
  }
}

void ForgetOwnMemory(void* memory) {
  const uintptr_t begin = PageRun(memory, 0).begin();
  for (RunPage* page = &first_runs; page != nullptr; page = page->next) {
    for (std::atomic<uint64_t>& run : page->runs) {
      uint64_t word = run;
      if (PageRun(word).begin() == begin && run.compare_exchange_strong(word, 0)) return;
    }
  }
}

size_t OwnBytesFrom(uintptr_t address) {
  uintptr_t end = address;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    ForEachRun([&](PageRun run) {
      if (end < run.begin() || end >= run.end()) return;
      end = run.end();
      has_grown = true;
    });
  }
  return end - address;
}

uintptr_t NextOwnMemory(uintptr_t address) {
  uintptr_t next = UINTPTR_MAX;
  ForEachRun([&](PageRun run) {
    if (run.end() > address) next = std::min(next, std::max(run.begin(), address));
  });
  return next;
}

}  // namespace tailfin::agent
