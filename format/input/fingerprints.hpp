// Hashes by which an event is known in any file that holds it.
#pragma once

#include <cstdint>
#include <vector>

#include "format/model/batch.hpp"

namespace tailfin {

// A hash for each row, of its type's name, time, duration, thread and fields. Stacks, methods and
// the names of threads are left out, since a later dump may know more of them than an earlier one.
std::vector<uint64_t> FingerprintEvents(const model::Constants& constants,
                                        const model::EventTable& table,
                                        const model::Strings& strings);

// A hash of a thread and a method that it calls.
uint64_t FingerprintCall(const model::Constants& constants, model::Id thread, model::Id method);

}  // namespace tailfin
