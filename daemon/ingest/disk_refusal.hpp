#pragma once

#include "common/base/error.hpp"

namespace tailfin::daemon {

// The repository did not take a write: its disk is full or broken, or the chunk has been removed.
// Only this exception makes a stream wait for the disk. Any other is a fault of the daemon's own.
class DiskRefusal : public Error {
 public:
  using Error::Error;
};

}  // namespace tailfin::daemon
