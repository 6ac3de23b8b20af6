#pragma once

#include <unordered_map>

#include "common/settings/settings.hpp"
#include "daemon/ingest/definitions.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "format/model/constants.hpp"

namespace tailfin::control {
class Stream;
}

namespace tailfin::daemon {

// Those of platform threads, by the id that each has in its own pid namespace.
using SlotsByOsId = std::unordered_map<uint64_t, const wire::ThreadSlot*>;
SlotsByOsId IndexSlots(const SharedMemory& memory);

// Whether a method of --within is open. A thread works out its own state only when it next writes,
// so the slot's bit may be old.
bool IsWithin(const SharedMemory& memory, const wire::ThreadSlot& slot);

// Whether --threads takes it, by its Java name if the agent has told one.
bool IsSelected(std::string_view pattern, const model::Thread& thread, Definitions& definitions);

// Adds whether each thread is being recorded, and if not, why. On the stream's thread.
void DescribeThreads(pid_t pid, const SharedMemory* memory, const settings::Settings& settings,
                     Definitions& definitions, control::Stream& message);

}  // namespace tailfin::daemon
