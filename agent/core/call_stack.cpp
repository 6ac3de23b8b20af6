#include "agent/core/call_stack.hpp"

#include <bit>
#include <cstring>

#include "agent/core/java_ids.hpp"
#include "agent/platform/signal_mask.hpp"
#include "format/wire/records.hpp"

namespace tailfin::agent {
namespace {

constexpr int kEntryBits = std::bit_width(wire::kMaxVirtualThreads);

}  // namespace

void CallStacks::Unmap() {
  virtual_count_ = 0;
  index_.Unmap();
  stacks_.Unmap();
  next_area_.Unmap();
}

char* CallStacks::TakeArea(size_t size, uint32_t& offset) {
  if (size > wire::kMaxCallArea) return nullptr;
  const auto link = [&](uint32_t entry) -> auto& { return next_area_[entry]; };
  if (const uint32_t entry = free_areas_[std::countr_zero(size)].Pop(link)) {
    offset = (entry - 1) * wire::kLeastCallArea;
    return layout_.Open(wire::Area::kCalls, offset, size);
  }
  for (size_t used = arena_used_;;) {
    char* const area = layout_.Open(wire::Area::kCalls, used, size);
    if (area == nullptr || next_area_.Ensure(used / wire::kLeastCallArea + 1) == nullptr) {
      return nullptr;
    }
    offset = used;
    if (arena_used_.compare_exchange_weak(used, used + size)) return area;
  }
}

void CallStacks::GiveBack(const CallStack& calls) {
  if (calls.frames == nullptr) return;
  const auto link = [&](uint32_t entry) -> auto& { return next_area_[entry]; };
  free_areas_[std::countr_zero(calls.size)].Push(calls.offset / wire::kLeastCallArea + 1, link);
}

// The move leaves out frames whose calls have ended, so coroutines cannot make a stack creep.
bool CallStacks::Reserve(CallStack& calls, size_t text_size) {
  const uint32_t depth = calls.depth();
  size_t needed = sizeof(wire::OpenCall) + text_size;
  if (needed + depth * sizeof(wire::OpenCall) + calls.TextBelow(depth) <= calls.size) return true;
  // A handler that jumped out from here would leave the thread with an area that it has given back.
  const SignalsBlocked undisturbed;
  for (uint32_t index = 0; index < depth; ++index) {
    if (calls.frames[index].method != 0) {
      needed += sizeof(wire::OpenCall) + calls.TextOf(index).size();
    }
  }
  const size_t size = std::bit_ceil(std::max(needed + needed / 4, wire::kLeastCallArea));
  uint32_t offset = 0;
  char* const area = TakeArea(size, offset);
  if (area == nullptr) return false;

  auto* const frames = reinterpret_cast<wire::OpenCall*>(area);
  uint32_t kept = 0;
  uint32_t text_end = 0;
  for (uint32_t index = 0; index < depth; ++index) {
    if (calls.frames[index].method == 0) continue;
    const std::string_view text = calls.TextOf(index);
    frames[kept] = calls.frames[index];
    frames[kept++].text_end = text_end += text.size();
    text.copy(area + size - text_end, text.size());
  }
  // Until the depth follows, the daemon finds the end by a frame that has no start.
  frames[kept] = {};
  calls.slot->area.store(wire::CallArea(offset, size).word, std::memory_order_release);
  GiveBack(calls);
  calls.frames = frames;
  calls.size = size;
  calls.offset = offset;
  calls.SetDepth(kept);
  return true;
}

void CallStacks::Release(CallStack& calls) {
  calls.slot->depth.store(0, std::memory_order_release);
  GiveBack(calls);
  calls = {.slot = calls.slot, .entry = calls.entry};
}

// Java ids count up, so they spread evenly as they are.
std::span<std::atomic<uint64_t>> CallStacks::PlacesOf(uint64_t id) {
  return {&(*index_.get())[id * kWays % kIndexSize], 2 * kWays};
}

CallStack* CallStacks::FindVirtual(uint64_t id) {
  if (virtual_count() == 0 || index_.get() == nullptr) return nullptr;
  for (const std::atomic<uint64_t>& place : PlacesOf(id)) {
    const uint64_t word = place.load(std::memory_order_relaxed);
    if (word >> kEntryBits == id) return &stacks_[word % (1 << kEntryBits)].calls;
  }
  return nullptr;
}

// 0 if there is none to be had.
uint32_t CallStacks::TakeVirtualEntry() {
  const auto link = [&](uint32_t entry) -> auto& { return stacks_[entry].next_free; };
  if (const uint32_t entry = free_stacks_.Pop(link)) return entry;
  std::atomic<uint32_t>& used = layout_.header().virtual_slots_used;
  for (uint32_t seen = used;;) {
    wire::ThreadSlot* const slot = layout_.OpenSlot(wire::Area::kVirtualSlots, seen);
    VirtualStack* const stack = slot != nullptr ? stacks_.Ensure(seen + 1) : nullptr;
    if (stack == nullptr) return 0;
    if (!used.compare_exchange_weak(seen, seen + 1)) continue;
    stack->calls.slot = slot;
    return stack->calls.entry = seen + 1;
  }
}

CallStack* CallStacks::AddVirtual(uint64_t id) {
  const uint32_t entry = index_.Ensure() != nullptr ? TakeVirtualEntry() : 0;
  if (entry == 0) return nullptr;
  VirtualStack& stack = stacks_[entry];
  for (std::atomic<uint64_t>& place : PlacesOf(id)) {
    if (uint64_t free = 0; !place.compare_exchange_strong(free, id << kEntryBits | entry)) continue;
    CallStack& calls = stack.calls;
    calls.slot->state = wire::ThreadSlot::kRecheck;
    calls.slot->thread.store(wire::VirtualThreadId(id), std::memory_order_release);
    calls.epoch = 0;
    ++virtual_count_;
    return &calls;
  }
  free_stacks_.Push(
      entry, [&](uint32_t /*entry*/) -> auto& { return stack.next_free; });
  return nullptr;
}

void CallStacks::RemoveVirtual(CallStack& calls) {
  const uint64_t id = calls.slot->thread.exchange(0) % kJavaIdLimit;
  for (std::atomic<uint64_t>& place : PlacesOf(id)) {
    if (place.load(std::memory_order_relaxed) >> kEntryBits == id) place = 0;
  }
  // The next thread will want a small area too.
  if (calls.size > wire::kLeastCallArea) Release(calls);
  --virtual_count_;
  const auto link = [&](uint32_t entry) -> auto& { return stacks_[entry].next_free; };
  free_stacks_.Push(calls.entry, link);
}

}  // namespace tailfin::agent
