// The memory that one process shares with the daemon. The agent in that process is the producer.
//
// It is built to keep three promises:
//   - A writing thread takes no lock and waits for nobody, so a signal handler can write too.
//   - A record is safe from the moment of its commit, even if the process is killed just then.
//   - Nothing that a producer stores here can harm the daemon, which copies and then validates.
//
// THE FILE is a sealed memfd. The Header's Geometry says where each part lies, and each side finds
// the parts with a Mapping (mapping.hpp).
//
//   +--------+------------+------+-------+-------+---------------+-------------+---------+
//   | Header | SpanStates | pool | slots | calls | virtual slots | live tables | profile |
//   +--------+------------+------+-------+-------+---------------+-------------+---------+
//                                 \__________ areas: no cost until used (areas.hpp) _____/
//
// THE POOL holds the records (records.hpp). It is cut into spans of 32 units of 512 bytes, and each
// span has one SpanState that says which of its units are in use. A block is an aligned run of
// units in one span, or several whole spans. Only one thread ever appends to a block.
//
//   +-------------+--------+--------+--------+- - - - - - - -+-----------+
//   | BlockHeader | record | record | record | being written |  unused   |
//   +-------------+--------+--------+--------+- - - - - - - -+-----------+
//   0                      drained           committed                   size
//
// The writer fills a record in and then raises `committed` with one store. The daemon may read up
// to there at any time; it does not wait for the block to fill. A block goes through these states:
//
//   free -(1)-> claimed -(2)-> published -(3)-> closed ------(5)-> free
//                                  |
//                                  +------(4)-> abandoned ---(5)-> free
//
//   (1) The writer sets the block's claimed bits in the SpanState. The daemon does not look at it.
//   (2) The writer fills in the BlockHeader and sets the published bit. Commits follow.
//   (3) The writer sets BlockHeader::kClosed, and never touches the block again.
//   (4) The daemon advances the epoch and then sees the block's thread outside any write. This is
//       how it gets back the blocks of threads that have fallen silent.
//   (5) The daemon clears the block's bits, once all its records are on disk.
//
// AN EPOCH is a period that the daemon ends by raising Header::epoch. Events name types, threads,
// stacks and the like by id. A record that defines such an id is committed, once in each epoch,
// before the first event that needs it. A block belongs to one epoch. So when no writer is left in
// an epoch, the daemon can take back that epoch's blocks and forget its definitions.
//
// A THREAD has a ThreadSlot, and writes in one of the slot's lanes. Each lane has a block of its
// own and a busy count, which is odd during a write. With these the daemon learns, without waiting,
// which writers may still be in an old epoch:
//
//   writer                                    daemon
//   W1  make the busy count odd               D1  raise the epoch
//   W2  read the epoch; if it is new,         D2  call membarrier
//       forget the lane's block               D3  read every busy count, and note the odd ones
//   W3  append and commit records             D4  later, see that a noted count has changed
//   W4  make the busy count even
//
// D2 acts as a full fence on every thread of the process. So either W2 sees the new epoch, or D3
// sees the odd count, and the writer needs no fence instruction: only its compiler must keep W1
// before W2. While any lane of a slot has a count that D3 noted, the daemon frees none of that
// slot's blocks but the closed ones. agent/core/lane.hpp is the writer's side of all this.
//
// pinned_layout.hpp fixes every offset, since agents and daemons of different builds meet.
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

// For a thread other than the main one. The agent's second thread, in a JVM, is "tailfin-worker".
inline bool IsNameOfAgentThread(std::string_view name) {
  return name == kLinkThreadName || name == "tailfin-worker";
}

inline constexpr size_t kUnitSize = 512;
inline constexpr size_t kUnitsPerSpan = 32;
inline constexpr size_t kSpanSize = kUnitSize * kUnitsPerSpan;
inline constexpr size_t kMinPoolSize = settings::kMinBufferSize;
inline constexpr size_t kMaxPoolSize = settings::kMaxBufferSize;
static_assert(settings::kBufferSizeStep == kSpanSize);
inline constexpr size_t kMaxBlockSize = 4 << 20;
inline constexpr size_t kMaxThreads = 1 << 16;
inline constexpr size_t kMaxVirtualThreads = 1 << 17;  // That have a slot at one time.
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
// A thread writes in its first lane, and the agent's signal handlers in the second. A write that
// finds its lane in use, because it has interrupted another, takes the next free one.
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

// How much of a growing number, such as a block's committed size, the daemon has put on disk. It
// changes in two phases. The daemon stages the new value together with the serial number of the
// disk block that will hold the data, writes that block, and then settles the value. If it dies in
// between, the next daemon looks on disk for that serial number, and so neither loses nor repeats.
struct Progress {
  std::atomic<uint64_t> settled;
  std::atomic<uint64_t> staged;
  std::atomic<uint64_t> staged_serial;  // 0 while nothing is staged.
};

// Writers add to the first two, and the daemon keeps the others. They guard no data.
struct LossCounter {
  std::atomic<uint64_t> events;
  std::atomic<uint64_t> bytes;
  Progress events_reported;
  Progress bytes_reported;
};

// The daemon's account of the process's CPU time, in nanoseconds. The first two add up to the
// reading of the process's clock that the recording has reached. Only the daemon touches them.
struct CpuSums {
  Progress weighed;                // By the agent's samples that are on disk.
  std::atomic<int64_t> unweighed;  // Not sampled, left out, or used outside the recording.
  std::atomic<int64_t> reported;   // The reading that the `tailfin.CpuCount` events have reached.
  std::atomic<uint64_t> has_begun;
};

// Both sides count here, so a trigger's limits hold whichever of them sees its condition, and
// across a restart of the daemon.
struct alignas(64) TriggerState {
  std::atomic<uint64_t> key;  // Says which trigger this is. The agent stores it last.
  std::atomic<int64_t> calls;
  std::atomic<uint64_t> met;
  std::atomic<uint64_t> fired;
  std::atomic<int64_t> quiet_until;
  // The agent stores the wall time of a firing and then raises `announced`. The daemon carries out
  // the trigger's actions, and raises `acted_on` to match.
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

// What a process has said as it aborted. Each text ends at a NUL, or with its room.
struct AbortMessage {
  char exception_type[128];  // As the compiler has mangled it.
  char text[512];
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
  // Stored in D1 and loaded in W2, at the top of this file. Its partner is ThreadSlot::busy.
  std::atomic<Epoch> epoch;
  // The daemon's name for this stream; 0 until it has one.
  std::atomic<uint64_t> stream;
  // For display only.
  std::atomic<uint32_t> is_detached;
  std::atomic<uint32_t> has_called_exit;
  // Set once the process has registered for MEMBARRIER_CMD_GLOBAL_EXPEDITED.
  std::atomic<uint32_t> takes_expedited_barrier;
  // Raised by a thread before its slot is first busy; the daemon looks at no slot beyond.
  std::atomic<uint32_t> slots_used;
  std::atomic<uint32_t> virtual_slots_used;

  // Without the link thread there is no socket, and these words take its place. None guards other
  // data. The agent stores the first two, and then rings the doorbell.
  std::atomic<Level> level;  // kFull while the link thread lives, and kSampling without it.
  std::atomic<Hazard> hazard;
  // The agent sets it as it takes no sample of a thread that is switched off; the daemon clears it.
  std::atomic<uint32_t> skips_samples;
  // The daemon's order to an agent without the link thread: the CPU interval in nanoseconds, or 0
  // for no samples. The agent stores the first value; its signal handler loads it.
  std::atomic<int64_t> cpu_interval;
  int64_t began;           // On the steady clock. It tells apart the programs that a process execs.
  uint64_t parent_stream;  // The parent's `stream`, in a forked child.
  // Nanoseconds of CPU time, which the agent stores and the daemon compares with the kernel's
  // count. This is the time of the threads that have had timers, as far as the agent knows it.
  std::atomic<int64_t> cpu_of_timed_threads;
  // These are readings of the process's clock: as it exits, and where the stream's time begins.
  std::atomic<int64_t> cpu_at_exit;
  std::atomic<int64_t> cpu_at_start;

  // Writers add the size of each block that they take. The daemon sleeps on it as a futex, is woken
  // at Mapping::doorbell_level, and sets it to zero.
  alignas(64) std::atomic<uint32_t> doorbell;
  // Like `cpu_at_exit`, for a process that goes on in another stream, as after an exec.
  std::atomic<int64_t> cpu_at_hand_over;
  // The daemon raises it after freeing blocks. A writer that has found the pool full does not
  // search again until it changes, and may sleep on it as a futex.
  alignas(64) std::atomic<uint32_t> releases;
  // The serial number of the daemon's last block on disk, which may since have been evicted.
  std::atomic<uint64_t> durable_serial;
  CpuSums cpu_sums;

  alignas(64) std::array<LossCounter, kLossCauseNames.size()> losses;
  Fault fault;
  std::array<TriggerState, kMaxTriggers> triggers;

  Geometry geometry;
  // For each area, the bytes that the agent has mapped and, where it must, reserved. It raises a
  // count before it stores anything that refers to those bytes. The daemon touches none beyond.
  std::array<std::atomic<uint64_t>, kAreaCount> ready;

  AbortMessage abort_message;  // It belongs to `fault`.
  // When a JVM last ran out of memory, since 1970, or 0. The daemon loads it once the process has
  // ended. It guards no data.
  std::atomic<int64_t> out_of_memory_at;
};

// A traced call that has not returned. Each thread has a CallArea, in which its open calls grow
// from the front and their values, the receiver and the arguments as text, from the back:
//
//   | outermost call | next call | ...   free   ... | values of next | values of outermost |
struct OpenCall {
  static constexpr uint32_t kRecorded = 1 << 16;
  static constexpr uint32_t kWithin = 1 << 17;
  static constexpr uint32_t kWithValues = 1 << 18;

  uint64_t start;
  uint32_t method;  // For TracedId; 0 if the call has ended before those above it.
  uint32_t roles;   // In kTriggerBits: the triggers that still wait for it.
  uint32_t cookie;  // Tells calls of one method apart; only the agent reads it.
  // How far from the area's back its values begin. They end where those of its caller begin.
  uint32_t text_end;
  TraceId stack;

  // The daemon may see the call hang while the thread sees it end late. Only one of them gets true,
  // so the trigger fires once.
  bool Claim(int trigger) {
    return (std::atomic_ref(roles).fetch_and(~(1U << trigger)) >> trigger & 1) != 0;
  }
};

// A thread's part of Area::kCalls: an offset and the logarithm of a size, in one word.
struct CallArea {
  explicit CallArea(uint32_t packed) : word(packed) {}
  CallArea(size_t offset, size_t size) : word(offset | std::countr_zero(size)) {}
  size_t offset() const { return word & ~(kLeastCallArea - 1); }
  size_t size() const { return size_t{1} << word % 32; }

  uint32_t word;
};

// What the daemon can see of one thread. The slot of a virtual thread has an `os_id` of 0, and its
// lanes are not used: it writes in those of the platform thread that carries it.
struct alignas(64) ThreadSlot {
  enum State : uint32_t {
    kUnselected = 1,  // By --threads.
    kOutside = 2,     // It is in no method of --within.
    kSuspended = 4,   // By a trigger.
    kOff = kUnselected | kOutside | kSuspended,
    kHasContext = 8,
    kRecheck = 16,  // The first two may be out of date; the thread updates them as it next writes.
  };

  // A count for each lane. W4, at the top of this file, releases; D3 and D4 acquire.
  std::array<std::atomic<uint32_t>, kLanes> busy;
  // Either side changes single bits; it guards no data. Writers take their fast paths only at 0.
  std::atomic<uint32_t> state;
  // The number of OpenCalls. The thread stores a call and then releases this; the daemon acquires.
  std::atomic<uint32_t> depth;
  std::atomic<uint32_t> area;  // A CallArea, released and acquired like `depth`.
  std::atomic<uint32_t> os_id;
  std::atomic<TraceId> thread;  // 0 while the slot is free.
  RequestContext context;
};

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
  uint32_t slot;      // The index of its thread's ThreadSlot.
  uint32_t sequence;  // Orders the blocks of one thread.
  uint64_t thread;    // The trace id of the thread of all its events.
  Epoch epoch;        // Everything that its records name was announced in this epoch.
  Progress drained;   // The offset up to which the records are on disk.
};

constexpr Geometry Geometry::For(size_t pool_size, size_t size_limit) {
  struct Need {
    size_t most;
    bool is_divisible;  // Whether the area is of use with less than that.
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

static_assert(kProfileAreaSize <= AreaViews::kMostBytes);

}  // namespace tailfin::wire
