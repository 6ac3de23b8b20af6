// The failures of an attach after which the process can still be sampled from outside.
#pragma once

#include "common/base/error.hpp"

namespace tailfin::attach {

// In the message of an error whose cause only the agent knows.
inline constexpr const char* kAgentDidNotStart = "the agent did not start";

// The process takes no agent, or none without risk.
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
