// The agent's mappings, and the record of where they lie.
//
// The record lets the agent carry out a host's mlockall on the host's ranges only. Everything here
// is safe in a signal handler and in a forked child, and takes no lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tailfin::agent {

// Gives zeroed memory that costs nothing until it is touched. It is neither populated nor locked,
// even after the host's mlockall(MCL_FUTURE). Gives null and sets errno on failure.
void* MapPrivate(size_t size);
// Does the same for the first `size` bytes of a file, shared and writable.
void* MapShared(int descriptor, size_t size);
// Gives back the whole of what either of those gave. Null is ignored.
void UnmapPrivate(void* memory, size_t size);

// Takes off the lock that MCL_FUTURE may have put on a new mapping, which must still be empty.
void UndoFutureLock(void* memory, size_t size);

// Adds a mapping that the agent has made in another way to the record. Forget it before it is
// unmapped.
void NoteOwnMemory(void* memory, size_t size);
void ForgetOwnMemory(void* memory);

// These two also know the library's own segments.
// The length of the run of the agent's memory that begins at `address`; 0 if that is the host's.
size_t OwnBytesFrom(uintptr_t address);
// The lowest address of the agent's at or above `address`, or UINTPTR_MAX.
uintptr_t NextOwnMemory(uintptr_t address);

}  // namespace tailfin::agent
