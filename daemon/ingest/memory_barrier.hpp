// Makes the threads of other processes execute a memory barrier, with membarrier(2). That is what
// lets a writer announce itself with a plain store: the daemon pays for the ordering instead.
#pragma once

#include <cstdint>

namespace tailfin::daemon {

class MemoryBarrier {
 public:
  using Ticket = uint64_t;

  // The kernel's. Any thread may use it.
  static MemoryBarrier& Real();

  virtual ~MemoryBarrier() = default;
  // Asks for a barrier after this call, and does not wait. The expedited kind has passed when the
  // call returns, but reaches only processes that have registered for it. The other takes about
  // ten milliseconds.
  virtual Ticket Request(bool is_expedited) = 0;
  virtual bool HasPassed(Ticket ticket) = 0;
};

}  // namespace tailfin::daemon
