// The memory that one process shares with the daemon.
//
//   +--------+-------------+------------+-----------+--------------+------------+------+
//   | Header | ThreadSlots | call arena | live area | profile area | SpanStates | pool |
//   +--------+-------------+------------+-----------+--------------+------------+------+
//
// The pool is made of spans of 32 units of 512 bytes.
// A block is an aligned run of units in one span, or several whole spans. It starts with a
// BlockHeader, and one thread appends records (records.hpp) to it.
//
//   free ---> claimed ---> published ---> closed ---> free
//       agent        agent     |     agent       daemon, once all of it is on disk
//                              +---> abandoned -----> free
//                         daemon advances        daemon, once the block's thread
//                         the epoch              has been seen outside a write
//
// The daemon reads published blocks up to their committed size at any time, so a record is safe
// from the moment of its commit, whatever then happens to the process. The daemon trusts nothing
// here: it copies, then validates.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "format/wire/records.hpp"

namespace tailfin::wire {

inline constexpr uint64_t kMagic = 0x6e69666c696174;  // "tailfin"
inline constexpr uint32_t kVersion = 2;
inline constexpr const char* kMemoryName = "tailfin";
inline constexpr const char* kLinkThreadName = "tailfin";

inline constexpr size_t kUnitSize = 512;
inline constexpr size_t kUnitsPerSpan = 32;
inline constexpr size_t kSpanSize = kUnitSize * kUnitsPerSpan;
inline constexpr size_t kMinPoolSize = 256 << 10;
inline constexpr size_t kMaxPoolSize = size_t{2} << 30;
inline constexpr size_t kMaxBlockSize = 4 << 20;
inline constexpr size_t kMaxThreads = 1 << 16;
inline constexpr size_t kMaxVirtualThreads = 1 << 17;  // With open calls, at one time.
inline constexpr size_t kCallArenaSize = 48 << 20;
inline constexpr size_t kLiveAreaSize = 16 << 20;     // For sampled objects that are still alive.
inline constexpr size_t kProfileAreaSize = 80 << 20;  // For the counters of --profile.
inline constexpr size_t kLeastCallArea = 256;
inline constexpr size_t kMaxCallArea = 8 << 20;
inline constexpr size_t kMaxTriggers = 16;
inline constexpr uint32_t kTriggerBits = (1 << kMaxTriggers) - 1;
inline constexpr std::string_view kThreadStateEventName = "tailfin.ThreadState";
inline constexpr std::string_view kTriggerEventName = "tailfin.Trigger";
// A thread writes in its first lane and its sampler in the second. A write that interrupts another
// takes the next.
inline constexpr size_t kLanes = 4;

using Epoch = uint64_t;

enum class ClockKind : uint32_t { kMonotonic, kCycleCounter };

// See levels.hpp.
enum class Level : uint32_t {
  kOutside,   // Nothing is in the process.
  kPassive,   // The crash handler and its FaultArea.
  kSampling,  // The crash handler, timers with their signal, and a small pool.
  kFull,      // The link thread, and whatever the settings ask for.
};

// Why an agent has taken its timers away, and leaves sampling to the daemon.
enum class Hazard : uint32_t { kNone, kSandbox, kSignal, kLimit, kSanitizer };
inline constexpr std::array<std::string_view, 5> kHazardNames{
    "", "it has set up a sandbox", "it uses the agent's signal",
    "it has a tight limit on its resources", "it is built with a sanitizer"};

enum class LossCause : uint32_t {
  kBufferFull,
  kTooLarge,
  kTooManyThreads,
  kNestedTooDeep,
  kCallsTooDeep
};
inline constexpr std::array<std::string_view, 5> kLossCauseNames{
    "buffer full", "event too large", "too many threads", "signal handlers nested too deep",
    "traced calls nested too deep"};

// How far the daemon has got with something that only grows. It stages a new value under the
// serial of the disk block that will hold it, writes that block, and then settles. A daemon that
// finds a staged value looks on disk for the serial, and so neither loses nor repeats.
struct Progress {
  std::atomic<uint64_t> settled;
  std::atomic<uint64_t> staged;
  std::atomic<uint64_t> staged_serial;  // 0 while nothing is staged.
};

struct LossCounter {
  std::atomic<uint64_t> events;
  std::atomic<uint64_t> bytes;
  Progress events_reported;
  Progress bytes_reported;
};

// Both sides count here, so a trigger's limits hold whichever of them sees its condition, and
// across a restart of the daemon.
struct alignas(64) TriggerState {
  std::atomic<uint64_t> key;  // Of the trigger that the agent has put here; stored last.
  std::atomic<int64_t> calls;
  std::atomic<uint64_t> met;
  std::atomic<uint64_t> fired;
  std::atomic<int64_t> quiet_until;
  // The agent stores the wall time of a firing and then counts it; the daemon acts, and catches up.
  std::atomic<int64_t> announced_time;
  std::atomic<uint64_t> announced;
  std::atomic<uint64_t> acted_on;

  void Reset(uint64_t new_key) {
    calls = quiet_until = announced_time = 0;
    met = fired = announced = acted_on = 0;
    key = new_key;
  }
};

// The last fault that the process may not have survived. The daemon reads it once the process has
// ended; the store to `state` comes after the others.
struct Fault {
  enum State : uint32_t { kNone, kInHandler, kFatal };
  std::atomic<State> state;
  int32_t signal;
  int32_t code;
  uint64_t address;
  int64_t time;  // Since 1970.
  uint64_t thread;
  uint64_t stack;
};

struct Header {
  uint64_t magic;
  uint32_t version;
  ClockKind clock;
  uint64_t pool_size;
  char process_name[16];  // The process may be gone by the time the daemon looks.
  // Advanced by the daemon, which then calls membarrier and reads ThreadSlot::busy. A writer sets
  // busy and then reads this, so either it sees the new epoch or the daemon sees it busy.
  std::atomic<Epoch> epoch;
  // The daemon's name for this stream; 0 until it has one.
  std::atomic<uint64_t> stream;
  // For display only.
  std::atomic<uint32_t> is_detached;
  std::atomic<uint32_t> has_called_exit;
  // Set once the process has registered for the quick kind of membarrier.
  std::atomic<uint32_t> takes_expedited_barrier;
  // Raised by a thread before its slot is first busy; the daemon looks at no slot beyond.
  std::atomic<uint32_t> slots_used;
  std::atomic<uint32_t> virtual_slots_used;

  // Without the link thread there is no socket, and these words take its place. None guards other
  // data. The agent stores the first two, and then rings the doorbell.
  std::atomic<Level> level;  // kFull while the link thread lives, and kSampling without it.
  std::atomic<Hazard> hazard;
  // The daemon's order to an agent without the link thread: the CPU interval in nanoseconds, or 0
  // for no samples. The agent stores the first value; its signal handler loads it.
  std::atomic<int64_t> cpu_interval;
  int64_t began;           // On the steady clock; it tells which program of its process this is.
  uint64_t parent_stream;  // The parent's `stream`, in a forked child.

  // Bytes of blocks taken since the daemon last zeroed it. The daemon sleeps on it as a futex.
  alignas(64) std::atomic<uint32_t> doorbell;
  // Counts the daemon's releases, after which a writer that found the pool full looks again.
  alignas(64) std::atomic<uint32_t> releases;
  std::atomic<uint64_t> durable_serial;  // Of the last block on disk, which may since be evicted.

  alignas(64) std::array<LossCounter, kLossCauseNames.size()> losses;
  Fault fault;
  std::array<TriggerState, kMaxTriggers> triggers;
};

// A call that has not returned. A thread's area of the call arena has these from its front, the
// outermost first, and their values (receiver argument*) from its back.
struct OpenCall {
  static constexpr uint32_t kRecorded = 1 << 16;
  static constexpr uint32_t kWithin = 1 << 17;
  static constexpr uint32_t kWithValues = 1 << 18;

  uint64_t start;
  uint32_t method;  // For TracedId; 0 if the call has ended before those above it.
  uint32_t roles;   // In kTriggerBits: the triggers that still wait for it.
  uint32_t cookie;
  // How far from the back its values begin; they end where the next outer begin.
  uint32_t text_end;
  TraceId stack;

  // Of the daemon, which sees the call hang, and the thread, which sees it end late, one gets true.
  bool Claim(int trigger) {
    return (std::atomic_ref(roles).fetch_and(~(1U << trigger)) >> trigger & 1) != 0;
  }
};
static_assert(sizeof(OpenCall) == 32);

// An offset in the call arena and a power of two, in one word.
struct CallArea {
  explicit CallArea(uint32_t packed) : word(packed) {}
  CallArea(size_t offset, size_t size) : word(offset | std::countr_zero(size)) {}
  size_t offset() const { return word & ~(kLeastCallArea - 1); }
  size_t size() const { return size_t{1} << word % 32; }

  uint32_t word;
};

// The platform threads' slots come first, and then the virtual threads'.
struct alignas(64) ThreadSlot {
  enum State : uint32_t {
    kUnselected = 1,  // By --threads.
    kOutside = 2,     // Of every method of --within.
    kSuspended = 4,   // By a trigger.
    kOff = kUnselected | kOutside | kSuspended,
    kHasContext = 8,
    kRecheck = 16,  // The first two may be out of date; the thread mends them as it next writes.
  };

  // Odd during a write. The store that ends the write releases; the daemon's load acquires.
  std::array<std::atomic<uint32_t>, kLanes> busy;
  // Either side changes single bits; it guards no data. While it is 0, writers take the short way.
  std::atomic<uint32_t> state;
  // Of OpenCalls. The thread stores a frame and then this, with release; the daemon acquires.
  std::atomic<uint32_t> depth;
  std::atomic<uint32_t> area;  // A CallArea; the same holds.
  std::atomic<uint32_t> os_id;
  std::atomic<TraceId> thread;  // 0 while the slot is free.
  RequestContext context;
};
static_assert(sizeof(ThreadSlot) == 64);

// The low half has a bit for each claimed unit, the high half for each unit that starts a
// published block. Publishing releases the BlockHeader to the daemon; the daemon's one store that
// frees both halves releases the memory to the next claim.
using SpanState = std::atomic<uint64_t>;

inline constexpr uint64_t ClaimedBits(size_t first_unit, size_t units) {
  return ((uint64_t{1} << units) - 1) << first_unit;
}
inline constexpr uint64_t PublishedBit(size_t unit) {
  return uint64_t{1} << (kUnitsPerSpan + unit);
}

struct alignas(64) BlockHeader {
  static constexpr uint32_t kClosed = uint32_t{1} << 31;

  // The offset behind the last whole record, with kClosed once no other will follow. The writer's
  // release store commits; the daemon's load acquires.
  std::atomic<uint32_t> committed;
  uint32_t size;
  uint32_t slot;
  uint32_t sequence;  // Orders the blocks of one thread.
  uint64_t thread;    // The trace id of the thread of all its events.
  Epoch epoch;        // Everything that its records name was announced in this epoch.
  Progress drained;   // An offset.
};
static_assert(sizeof(BlockHeader) == 64);

// Finds the parts of a mapping.
class Layout {
 public:
  Layout(void* base, size_t pool_size) : base_(static_cast<char*>(base)), pool_size_(pool_size) {}

  static constexpr size_t SizeFor(size_t pool_size) { return kPoolOffset + pool_size; }

  Header& header() const { return *reinterpret_cast<Header*>(base_); }
  ThreadSlot& slot(size_t index) const {
    return reinterpret_cast<ThreadSlot*>(base_ + kSlotsOffset)[index];
  }
  // Those that are taken. The counts are not trusted.
  template <class Visit>
  void ForEachSlot(const Visit& visit) const {
    const auto visit_range = [&](size_t first, size_t used, size_t most) {
      for (size_t index = first; index < first + std::min(used, most); ++index) {
        if (slot(index).thread != 0) visit(slot(index));
      }
    };
    visit_range(0, header().slots_used, kMaxThreads);
    visit_range(kMaxThreads, header().virtual_slots_used, kMaxVirtualThreads);
  }
  char* call_arena() const { return base_ + kArenaOffset; }
  char* live_area() const { return base_ + kLiveOffset; }
  char* profile_area() const { return base_ + kProfileOffset; }
  SpanState& span(size_t index) const {
    return reinterpret_cast<SpanState*>(base_ + kSpansOffset)[index];
  }
  BlockHeader* block(size_t unit) const {
    return reinterpret_cast<BlockHeader*>(base_ + kPoolOffset + unit * kUnitSize);
  }
  size_t pool_size() const { return pool_size_; }
  size_t span_count() const { return pool_size_ / kSpanSize; }

  // Early enough that most of the pool is in reserve, and that the same warm pages go round.
  uint32_t doorbell_level() const { return std::min<size_t>(pool_size_ / 8, 1 << 20); }
  void AddToDoorbell(uint32_t bytes) const {
    const uint32_t before = header().doorbell.fetch_add(bytes, std::memory_order_relaxed);
    if (before < doorbell_level() && before + bytes >= doorbell_level()) {
      syscall(SYS_futex, &header().doorbell, FUTEX_WAKE, 1);
    }
  }

 private:
  static constexpr size_t kSlotsOffset = 4096;
  static constexpr size_t kArenaOffset =
      kSlotsOffset + (kMaxThreads + kMaxVirtualThreads) * sizeof(ThreadSlot);
  static constexpr size_t kLiveOffset = kArenaOffset + kCallArenaSize;
  static constexpr size_t kProfileOffset = kLiveOffset + kLiveAreaSize;
  static constexpr size_t kSpansOffset = kProfileOffset + kProfileAreaSize;
  static constexpr size_t kPoolOffset = kSpansOffset + kMaxPoolSize / kSpanSize * sizeof(SpanState);
  static_assert(sizeof(Header) <= kSlotsOffset);

  char* base_;
  size_t pool_size_;
};

}  // namespace tailfin::wire
