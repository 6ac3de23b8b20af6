// Reading the slots in which an agent keeps the state of each thread. Nothing in them is trusted.
#pragma once

#include <span>
#include <unordered_map>

#include "daemon/ingest/definitions.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "format/model/constants.hpp"

namespace tailfin::daemon {

inline bool IsVirtual(const wire::ThreadSlot& slot) { return slot.os_id == 0; }

// The slots of platform threads, by the id that each has in its own pid namespace.
using SlotsByOsId = std::unordered_map<uint64_t, const wire::ThreadSlot*>;
SlotsByOsId IndexSlots(const SharedMemory& memory);

// The memory of a thread's open calls; empty if `area` is impossible.
std::span<char> FindCallArea(const SharedMemory& memory, wire::CallArea area);
std::span<wire::OpenCall> FramesIn(std::span<char> area, size_t depth);
// The frames in a slot's area, outermost first. They stay in bounds, but may change at any moment.
std::span<wire::OpenCall> UntrustedFrames(const SharedMemory& memory, const wire::ThreadSlot& slot);

// Whether a method of --within is open. A thread works out its own state only when it next writes,
// so the slot's bit may be old.
bool IsWithin(const SharedMemory& memory, const wire::ThreadSlot& slot);

// Whether --threads selects the thread. It goes by its Java name if the agent has told one.
bool IsSelected(std::string_view pattern, const model::Thread& thread, Definitions& definitions);

}  // namespace tailfin::daemon
