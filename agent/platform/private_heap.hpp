// The agent's own heap, behind operator new and delete.
//
// The host's allocator is the host's: a call would change its statistics, could wait for its locks,
// and gives a new thread an arena of 64 MiB. This one takes no lock, so a forked child can use it
// whatever other threads were doing. Small blocks are kept for reuse and large ones are unmapped.
#pragma once

#include <cstddef>

namespace tailfin::agent {

// Null for want of memory. `alignment` is a power of two, and at most a page.
void* AllocatePrivate(size_t size, size_t alignment = alignof(std::max_align_t));
void FreePrivate(void* memory);

}  // namespace tailfin::agent
