// The part of a native attach that depends on the processor: borrowing a stopped thread.
//
// The thread runs a short stub that loads the agent on a stack of its own, and then signals us. We
// put back its registers, so that even an interrupted sleep keeps its deadline. A signal frame with
// the same registers lies on its stack, and if we are gone by then the stub returns through that.
#pragma once

#include <cstdint>
#include <string>

#include "common/process/blocked_call.hpp"
#include "common/walk/native/unwind.hpp"
#include "tools/attach/traced_thread.hpp"

namespace tailfin::attach {

struct StopPoint {
  walk::Registers registers;
  bool in_system_call = false;
  // It is sleeping or moving data in a call that libc does not make under its own locks.
  bool in_harmless_call = false;
  bool is_too_early = false;  // Its call could not go on unchanged, but can after the next stop.
};

StopPoint StopPointOf(const TracedThread& thread);

// Makes a call that the stop ended with EINTR start again, unless a signal handler runs first.
// `before` is what /proc said just before the stop.
void HideInterruption(const TracedThread& thread, const std::optional<BlockedCall>& before);

// Whether stopping a thread that is blocked in this call could end it early with a partial result.
bool MayEndShort(long system_call);

size_t StubSize();

// Addresses are the target's.
struct LoadRequest {
  uint64_t stub = 0;  // StubSize() bytes of executable memory that nothing uses.
  uint64_t errno_location = 0;
  uint64_t dlopen = 0;
  uint64_t dlsym = 0;
  uint64_t dlerror = 0;  // It stays 0 in a process that has none.
  std::string library;
  std::string options;
  std::string function = "tailfin_attach";
  bool minds_locked_memory = true;
};

// Gives what went wrong, or nothing. Throws NoSafePoint, having loaded nothing, if the request
// minds locked memory and the process locks whatever it maps.
std::string CallAgent(TracedThread& thread, const LoadRequest& request, Deadline deadline);

}  // namespace tailfin::attach
