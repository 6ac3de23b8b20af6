#include "agent/core/call_stack.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include "agent/core/stream.hpp"
#include "format/wire/records.hpp"

namespace tailfin::agent {
namespace {

constexpr int kEntryBits = std::bit_width(wire::kMaxVirtualThreads);

}  // namespace

CallStacks::CallStacks(const wire::Layout& layout)
    : layout_(layout), private_(static_cast<Private*>(MapPrivate(sizeof(Private)))) {}

char* CallStacks::TakeArea(size_t size) {
  if (private_ == nullptr || size > wire::kMaxCallArea) return nullptr;
  const auto link = [&](uint32_t entry) -> auto& { return private_->next_area[entry]; };
  if (const uint32_t entry = free_areas_[std::countr_zero(size)].Pop(link)) {
    return layout_.call_arena() + (entry - 1) * wire::kLeastCallArea;
  }
  for (size_t used = arena_used_; used + size <= wire::kCallArenaSize;) {
    if (arena_used_.compare_exchange_weak(used, used + size)) return layout_.call_arena() + used;
  }
  return nullptr;
}

void CallStacks::GiveBack(wire::OpenCall* area, size_t size) {
  if (area == nullptr) return;
  const size_t offset = reinterpret_cast<char*>(area) - layout_.call_arena();
  free_areas_[std::countr_zero(size)].Push(
      offset / wire::kLeastCallArea + 1, [&](uint32_t entry) -> auto& {
        return private_->next_area[entry];
      });
}

// The move leaves out frames whose calls have ended, so coroutines cannot make a stack creep.
bool CallStacks::Reserve(CallStack& calls, size_t text_size) {
  const uint32_t depth = calls.depth();
  size_t needed = sizeof(wire::OpenCall) + text_size;
  if (needed + depth * sizeof(wire::OpenCall) + calls.TextBelow(depth) <= calls.size) return true;
  for (uint32_t index = 0; index < depth; ++index) {
    if (calls.frames[index].method != 0) {
      needed += sizeof(wire::OpenCall) + calls.TextOf(index).size();
    }
  }
  const size_t size = std::bit_ceil(std::max(needed + needed / 4, wire::kLeastCallArea));
  char* const area = TakeArea(size);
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
  calls.slot->area.store(wire::CallArea(area - layout_.call_arena(), size).word,
                         std::memory_order_release);
  GiveBack(std::exchange(calls.frames, frames), std::exchange(calls.size, size));
  calls.SetDepth(kept);
  return true;
}

void CallStacks::Release(CallStack& calls) {
  calls.slot->depth.store(0, std::memory_order_release);
  GiveBack(calls.frames, calls.size);
  calls = {.slot = calls.slot};
}

// Java ids count up, so they spread evenly as they are.
std::span<std::atomic<uint64_t>> CallStacks::PlacesOf(uint64_t id) {
  return {&private_->index[id * kWays % kIndexSize], 2 * kWays};
}

CallStack* CallStacks::FindVirtual(uint64_t id) {
  if (virtual_count() == 0) return nullptr;
  for (const std::atomic<uint64_t>& place : PlacesOf(id)) {
    const uint64_t word = place.load(std::memory_order_relaxed);
    if (word >> kEntryBits == id) return &private_->stacks[word % (1 << kEntryBits)];
  }
  return nullptr;
}

CallStack* CallStacks::AddVirtual(uint64_t id) {
  if (private_ == nullptr) return nullptr;
  const auto link = [&](uint32_t entry) -> auto& { return private_->next_stack[entry]; };
  uint32_t entry = free_stacks_.Pop(link);
  std::atomic<uint32_t>& used = layout_.header().virtual_slots_used;
  for (uint32_t seen = used; entry == 0 && seen < wire::kMaxVirtualThreads;) {
    if (used.compare_exchange_weak(seen, seen + 1)) entry = seen + 1;
  }
  if (entry == 0) return nullptr;
  for (std::atomic<uint64_t>& place : PlacesOf(id)) {
    if (uint64_t free = 0; !place.compare_exchange_strong(free, id << kEntryBits | entry)) continue;
    CallStack& calls = private_->stacks[entry];
    calls.slot = &layout_.slot(wire::kMaxThreads + entry - 1);
    calls.slot->state = wire::ThreadSlot::kRecheck;
    calls.slot->thread.store(wire::VirtualThreadId(id), std::memory_order_release);
    calls.epoch = 0;
    ++virtual_count_;
    return &calls;
  }
  free_stacks_.Push(entry, link);
  return nullptr;
}

void CallStacks::RemoveVirtual(CallStack& calls) {
  const uint64_t id = calls.slot->thread.exchange(0) & ~wire::VirtualThreadId(0);
  for (std::atomic<uint64_t>& place : PlacesOf(id)) {
    if (place.load(std::memory_order_relaxed) >> kEntryBits == id) place = 0;
  }
  // The next thread will want a small area too.
  if (calls.size > wire::kLeastCallArea) Release(calls);
  --virtual_count_;
  free_stacks_.Push(
      &calls - private_->stacks, [&](uint32_t entry) -> auto& {
        return private_->next_stack[entry];
      });
}

}  // namespace tailfin::agent
