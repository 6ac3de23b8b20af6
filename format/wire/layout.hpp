// The memory that one process shares with the daemon.
//
//   +--------+------------+------+-------+-------+---------------+-------------+---------+
//   | Header | SpanStates | pool | slots | calls | virtual slots | live tables | profile |
//   +--------+------------+------+-------+-------+---------------+-------------+---------+
//
// The Header's Geometry says where each part lies. The parts behind the pool are areas (areas.hpp),
// which cost nothing until they are used. Each side finds the parts with a Mapping (mapping.hpp).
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

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/settings/limits.hpp"
#include "format/wire/areas.hpp"
#include "format/wire/records.hpp"

namespace tailfin::wire {

inline constexpr uint64_t kMagic = 0x6e69666c696174;  // "tailfin"
inline constexpr uint32_t kVersion = 2;
inline constexpr const char* kMemoryName = "tailfin";
inline constexpr const char* kLinkThreadName = "tailfin";

inline constexpr size_t kUnitSize = 512;
inline constexpr size_t kUnitsPerSpan = 32;
inline constexpr size_t kSpanSize = kUnitSize * kUnitsPerSpan;
inline constexpr size_t kMinPoolSize = settings::kMinBufferSize;
inline constexpr size_t kMaxPoolSize = settings::kMaxBufferSize;
static_assert(settings::kBufferSizeStep == kSpanSize);
inline constexpr size_t kMaxBlockSize = 4 << 20;
inline constexpr size_t kMaxThreads = 1 << 16;
inline constexpr size_t kMaxVirtualThreads = 1 << 17;  // With open calls, at one time.
inline constexpr size_t kCallArenaSize = 48 << 20;
// For one heap's sampled objects that are still alive.
inline constexpr size_t kLiveAreaSize = (2 << 20) + kPageSize;
inline constexpr size_t kProfileAreaSize = 80 << 20;  // For the counters of --profile.
inline constexpr size_t kLeastCallArea = 256;
inline constexpr size_t kMaxCallArea = 8 << 20;
using settings::kMaxTriggers;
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

// Why an agent leaves sampling to the daemon. The last is one that the daemon finds.
enum class Hazard : uint32_t { kNone, kSandbox, kSignal, kLimit, kSanitizer, kUnseenThreads };
inline constexpr std::array<std::string_view, 6> kHazardNames{
    "",
    "it has set up a sandbox",
    "it uses the agent's signal",
    "it has a tight limit on its resources",
    "it is built with a sanitizer",
    "it has threads that the agent has not seen start"};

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

// Where the parts lie in the file. The producer writes it once, before anybody else has the file.
struct Geometry {
  struct Extent {
    uint64_t offset;
    uint64_t capacity;  // 0 if the file has no room for the area.
    bool operator==(const Extent&) const = default;
  };

  // For a file of at most `size_limit` bytes, as RLIMIT_FSIZE demands. The areas then share what is
  // left behind the pool. `file_size` is 0 if that is not even a page.
  static constexpr Geometry For(size_t pool_size, size_t size_limit = SIZE_MAX);
  bool operator==(const Geometry&) const = default;

  uint64_t file_size;
  uint64_t spans_offset;
  uint64_t pool_offset;
  uint64_t pool_size;
  std::array<Extent, kAreaCount> areas;
};

struct Header {
  uint64_t magic;
  uint32_t version;
  ClockKind clock;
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
  // Nanoseconds of CPU time, which the daemon compares with the kernel's count: the weights of the
  // timers' samples, and what the process had used as it called exit.
  std::atomic<int64_t> cpu_sampled;
  std::atomic<int64_t> cpu_at_exit;

  // Bytes of blocks taken since the daemon last zeroed it. The daemon sleeps on it as a futex.
  alignas(64) std::atomic<uint32_t> doorbell;
  // Counts the daemon's releases, after which a writer that found the pool full looks again.
  alignas(64) std::atomic<uint32_t> releases;
  std::atomic<uint64_t> durable_serial;  // Of the last block on disk, which may since be evicted.

  alignas(64) std::array<LossCounter, kLossCauseNames.size()> losses;
  Fault fault;
  std::array<TriggerState, kMaxTriggers> triggers;

  Geometry geometry;
  // For each area, the bytes that the agent has mapped and, where it must, reserved. It raises a
  // count before it stores anything that refers to those bytes. The daemon touches none beyond.
  std::array<std::atomic<uint64_t>, kAreaCount> ready;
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

// A virtual thread's has an `os_id` of 0.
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

constexpr Geometry Geometry::For(size_t pool_size, size_t size_limit) {
  struct Need {
    size_t most;
    bool is_divisible;
  };
  constexpr std::array<Need, kAreaCount> kNeeds{{{kMaxThreads * sizeof(ThreadSlot), true},
                                                 {kCallArenaSize, true},
                                                 {kMaxVirtualThreads * sizeof(ThreadSlot), true},
                                                 {kLiveAreaSize, false},
                                                 {kLiveAreaSize, false},
                                                 {kProfileAreaSize, false}}};
  const size_t pool_offset =
      RoundUpToPage(sizeof(Header) + pool_size / kSpanSize * sizeof(SpanState));
  size_t offset = pool_offset + pool_size;
  size_t whole = offset;
  for (const Need& need : kNeeds) whole += need.most;
  const size_t file_size = std::min(whole, size_limit & ~(kPageSize - 1));
  if (file_size <= offset) return {};
  Geometry geometry{file_size, sizeof(Header), pool_offset, pool_size, {}};
  for (size_t index = 0; index < kAreaCount; ++index) {
    const auto [most, is_divisible] = kNeeds[index];
    const size_t left = file_size - offset;
    size_t capacity = most <= left ? most : 0;
    if (is_divisible && file_size < whole) capacity = std::min(most, RoundUpToPage(left / 2));
    geometry.areas[index] = {offset, capacity};
    offset += capacity;
  }
  return geometry;
}

// Agents and daemons of different builds meet. Whoever changes one of these raises kVersion.
static_assert(offsetof(Header, magic) == 0 && offsetof(Header, version) == 8);
static_assert(offsetof(Header, epoch) == 32 && offsetof(Header, doorbell) == 128);
static_assert(offsetof(Header, losses) == 256 && offsetof(Header, triggers) == 640);
static_assert(offsetof(Header, geometry) == 1664 && sizeof(Header) == 1856);
static_assert(Geometry::For(kMinPoolSize).pool_offset == kPageSize);
static_assert(Geometry::For(kMinPoolSize).file_size == 151'269'376);
static_assert(kProfileAreaSize <= AreaViews::kMostBytes);

}  // namespace tailfin::wire
