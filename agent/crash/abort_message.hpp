// Why a process has called abort: a failed assertion, one of glibc's own checks, or a C++ exception
// that nothing has caught.
#pragma once

#include <span>

#include "format/wire/layout.hpp"

namespace tailfin::agent {

// For the handler of SIGABRT, on the thread that has aborted. `stack` has its addresses.
void ReadAbortMessage(std::span<const uint64_t> stack, wire::AbortMessage& message);

}  // namespace tailfin::agent
