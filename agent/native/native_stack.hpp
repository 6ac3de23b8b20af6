// Native stacks for samples and events.
// Everything here is safe in a signal handler, works on the calling thread only, and changes errno.
#pragma once

#include "agent/core/stack.hpp"
#include "agent/platform/memory_file.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::agent {

// Makes these the walkers of core/stack.hpp. Call it once, as the library loads.
void InstallNativeWalkers();

// Pushes every frame from `registers` to the thread's first, or marks the stack as truncated.
// Generated code is followed by its frame pointers. Frames of the module that holds `vm_address`
// are of the kind kVm.
void WalkNativeStack(Writer& writer, walk::Registers registers, StackBuffer& stack,
                     uint64_t vm_address = 0);

// The same, but gives kStopped at the first frame that is in no module, such as a Java method's,
// and leaves that frame in `registers`. The stack is marked as truncated only if it is full, which
// gives kLost.
walk::WalkEnd WalkToGeneratedCode(Writer& writer, walk::Registers& registers, StackBuffer& stack,
                                  uint64_t vm_address = 0);

// These two walks need no stream. Each shortens `addresses` to those of the frames, and gives true
// if they reach the thread's first. Of a stack that is too deep this one keeps both ends, with
// wire::kFramesLeftOut between them.
bool WalkAddresses(walk::Registers registers, std::span<uint64_t>& addresses);
// This one alone is for another thread, which is blocked at `pc` and `sp`.
bool WalkBlockedThread(const MemoryFile& file, uint64_t pc, uint64_t sp,
                       std::span<uint64_t>& addresses);
// Makes a stack of such addresses.
wire::TraceId UseAddresses(Writer& writer, std::span<const uint64_t> addresses, bool is_truncated);

}  // namespace tailfin::agent
