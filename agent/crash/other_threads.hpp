// The other threads of a process that is about to die of a signal.
//
// They are read from /proc and not disturbed, so the process ends as it would have, with the same
// core. The kernel does not tell where a running thread is, so such a thread has no frames.
#pragma once

#include <span>

#include "format/wire/fault_area.hpp"

namespace tailfin::agent {

class OtherThreadSink {
 public:
  // False ends the listing.
  virtual bool Add(const wire::OtherThreads::Thread& thread,
                   std::span<const uint64_t> addresses) = 0;

 protected:
  ~OtherThreadSink() = default;
};

// For the fault handler, one thread at a time. It takes at most 10 ms, since the others run on.
void ListOtherThreadsAtCrash(OtherThreadSink& sink);

}  // namespace tailfin::agent
