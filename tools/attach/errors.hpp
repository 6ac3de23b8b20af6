// The failures of an attach after which the process can still be sampled from outside.
#pragma once

#include "common/base/error.hpp"

namespace tailfin::attach {

// No thread could load the agent without risk to the process.
class NoSafePoint : public Error {
 public:
  using Error::Error;
};

// This user may not trace the process.
class PtraceDenied : public Error {
 public:
  using Error::Error;
};

}  // namespace tailfin::attach
