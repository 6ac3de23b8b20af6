// Remembers the frames of calls in compiled code. Working them out takes some ten dependent reads
// of the VM's memory for each inlined method, and between two samples all of that has gone cold.
//
// The cache is fixed and lossy. It neither locks nor allocates.
#pragma once

#include "agent/core/stack.hpp"

namespace tailfin::jvm {

// Pushes the frames, if they were remembered in this epoch and fit. `site` stands for one call.
bool RecallCallSite(uint64_t site, wire::Epoch epoch, agent::StackBuffer& stack);
// The methods of `frames` have been announced in `epoch`.
void RememberCallSite(uint64_t site, wire::Epoch epoch, std::span<const wire::Frame> frames);

}  // namespace tailfin::jvm
