#include "daemon/ingest/thread_slots.hpp"

#include "common/settings/pattern.hpp"

namespace tailfin::daemon {

using wire::ThreadSlot;

SlotsByOsId IndexSlots(const SharedMemory& memory) {
  SlotsByOsId slots;
  memory.layout().ForEachSlot([&](const ThreadSlot& slot) {
    if (IsVirtual(slot)) return;
    const ThreadSlot*& newest = slots[slot.os_id];
    if (newest == nullptr || newest->thread < slot.thread) newest = &slot;
  });
  return slots;
}

std::span<char> FindCallArea(const SharedMemory& memory, wire::CallArea area) {
  if (area.size() > wire::kMaxCallArea) return {};
  char* const start = memory.layout().Find(wire::Area::kCalls, area.offset(), area.size());
  return {start, start != nullptr ? area.size() : 0};
}

std::span<wire::OpenCall> FramesIn(std::span<char> area, size_t depth) {
  return {reinterpret_cast<wire::OpenCall*>(area.data()),
          std::min(depth, area.size() / sizeof(wire::OpenCall))};
}

std::span<wire::OpenCall> UntrustedFrames(const SharedMemory& memory,
                                          const wire::ThreadSlot& slot) {
  const uint32_t depth = slot.depth;
  return FramesIn(FindCallArea(memory, wire::CallArea(slot.area)), depth);
}

bool IsWithin(const SharedMemory& memory, const ThreadSlot& slot) {
  return std::ranges::any_of(UntrustedFrames(memory, slot), [](const wire::OpenCall& call) {
    return call.method != 0 && (call.roles & wire::OpenCall::kWithin) != 0;
  });
}

bool IsSelected(std::string_view pattern, const model::Thread& thread, Definitions& definitions) {
  if (pattern.empty()) return true;
  const wire::TraceId known = definitions.FindThread(thread.os_id);
  const auto told = known != 0 ? definitions.Find(wire::Artifact::kThread, known) : std::nullopt;
  if (told && told->number(1) != 0) return settings::MatchesPattern(pattern, told->text(1));
  return thread.java_id != 0 ? settings::MatchesPattern(pattern, thread.java_name)
                             : settings::MatchesOsThread(pattern, thread.os_name);
}

}  // namespace tailfin::daemon
