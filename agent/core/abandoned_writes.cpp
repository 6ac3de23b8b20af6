#include "agent/core/abandoned_writes.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "agent/core/stack.hpp"
#include "agent/core/stream.hpp"
#include "agent/platform/readable.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

// Its store releases what the test needs to the loads below.
constinit std::atomic<LeftFrameTest> left_frame_test{nullptr};
constinit std::atomic<bool> has_abandoned_writes{false};  // Guards no data.

// The sanitizers would object to reading another function's frame.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] bool IsMarkerIntact(uintptr_t marker) {
  return IsReadable(marker) && *reinterpret_cast<const volatile uintptr_t*>(marker) == marker;
}

bool HasLeftFrame(uintptr_t marker, uintptr_t jump_target) {
  const ErrnoKept errno_kept;
  const LeftFrameTest test = left_frame_test;
  return test != nullptr && test(marker, jump_target);
}

// What the lane's block has committed. If its epoch has ended, the daemon may have taken the block
// back and another thread may be filling it, so nothing that is read there can be trusted.
std::string_view CommittedRecords(const ThreadState& thread, const Lane& lane) {
  const wire::BlockHeader* const block = lane.block;
  if (block == nullptr || lane.end == nullptr) return {};
  if (block->slot != thread.slot || block->epoch != lane.epoch) return {};
  const size_t size = std::min<size_t>(block->committed & ~wire::BlockHeader::kClosed,
                                       lane.end - reinterpret_cast<const char*>(block));
  if (size < sizeof *block) return {};
  return {reinterpret_cast<const char*>(block + 1), size - sizeof *block};
}

bool HasRecordOf(std::string_view records, const wire::OpenCall& call) {
  while (records.size() >= sizeof(wire::CallRecord)) {
    wire::CallRecord record{};
    memcpy(&record, records.data(), sizeof record);
    if (record.header.size == 0 || record.header.size > records.size()) break;
    if (record.header.what == wire::kCallRecordId && record.start == call.start &&
        record.method == call.method) {
      return true;
    }
    records.remove_prefix(record.header.size);
  }
  return false;
}

// A write may be abandoned between two changes to the stack of open calls, or after it has
// committed the record of a call that is still on that stack.
void RepairOpenCalls(CallStack& calls, std::string_view records) {
  const auto has_ended = [&](const wire::OpenCall& call) {
    return call.method == 0 || HasRecordOf(records, call);
  };
  uint32_t depth = calls.depth();
  while (depth != 0 && has_ended(calls.frames[depth - 1])) --depth;
  calls.SetDepth(depth);
  calls.within = std::count_if(calls.frames, calls.frames + depth, [](const wire::OpenCall& call) {
    return call.method != 0 && (call.roles & wire::OpenCall::kWithin) != 0;
  });
  calls.slot->state |= wire::ThreadSlot::kRecheck;
}

// Goes on with the write from wherever it stopped, but only to give back what it holds. The record
// that it was filling in was never committed, so nobody has seen it.
void MendLane(ThreadState& thread, Lane& lane) {
  has_abandoned_writes = true;
  if (*lane.busy % 2 == 0) Increment(*lane.busy);
  if (&lane == thread.lanes.data()) RepairOpenCalls(thread.calls, CommittedRecords(thread, lane));
  if (lane.ReadEpoch(*thread.header) != lane.epoch) lane.ForgetBlock();
  lane.CloseBlock();
  lane.ForgetBlock();
  if (lane.claimed_size != 0) thread.stream->Unclaim(lane.claimed_unit, lane.claimed_size);
  lane.claimed_size = 0;
  ReleaseStackBuffers(lane);
  lane.End();
}

template <class IsGone>
void MendLaneIf(ThreadState& thread, Lane& lane, const IsGone& is_gone) {
  const uint32_t count = *lane.busy;
  const uintptr_t marker = lane.holder;
  if (marker == 0 || marker == Lane::kHeldByJava || !is_gone(marker)) return;
  const SignalsBlocked undisturbed;
  // A signal handler may have mended the lane meanwhile.
  if (lane.holder == marker && *lane.busy == count) MendLane(thread, lane);
}

// Gives how often the lane's present write has now been met.
uint32_t CountSighting(const Lane& lane, Lane::Sightings& sightings) {
  const uint32_t count = *lane.busy;
  if (sightings.busy_count != count) sightings = {count, 0};
  return ++sightings.times;
}

}  // namespace

void SetLeftFrameTest(LeftFrameTest test) { left_frame_test = test; }

bool IsAbandoned(uintptr_t marker) { return !IsMarkerIntact(marker) || HasLeftFrame(marker, 0); }

bool IsTimeToLook(uint32_t times) {
  constexpr uint32_t kLongestGap = 256;
  return std::has_single_bit(times) || times % kLongestGap == 0;
}

void MendAbandonedWrites(ThreadState& thread, bool is_sample) {
  TAILFIN_AGENT_ASSERT(&thread == current_thread, "a thread tried to mend another thread's lanes");
  if (thread.stream != Stream::Live()) return;
  for (Lane& lane : thread.lanes) {
    MendLaneIf(thread, lane, [&](uintptr_t marker) {
      const uint32_t times = CountSighting(lane, lane.by_writes);
      return (times > 1 || !is_sample) && IsTimeToLook(times) && IsAbandoned(marker);
    });
  }
}

void MendWritesBelow(uintptr_t top) {
  ThreadState* const thread = current_thread;
  if (thread == nullptr || thread->stream != Stream::Live()) return;
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  for (Lane& lane : thread->lanes) {
    MendLaneIf(*thread, lane, [&](uintptr_t marker) { return here <= marker && marker < top; });
  }
}

void MendWritesBeforeJump(uintptr_t target) {
  ThreadState* const thread = current_thread;
  if (thread == nullptr || thread->stream != Stream::Live()) return;
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  for (Lane& lane : thread->lanes) {
    MendLaneIf(*thread, lane, [&](uintptr_t marker) {
      const bool stays_below_write = here < target && target <= marker;
      return !stays_below_write && IsTimeToLook(CountSighting(lane, lane.by_jumps)) &&
             HasLeftFrame(marker, target);
    });
  }
}

void MendAllWrites(ThreadState& thread) {
  for (Lane& lane : thread.lanes) {
    if (lane.IsHeld()) MendLane(thread, lane);
  }
}

bool HasAbandonedWrites() { return has_abandoned_writes.load(std::memory_order_relaxed); }

}  // namespace tailfin::agent
