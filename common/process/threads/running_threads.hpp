// Catches threads that are running, which /proc cannot describe. A perf event takes one sample of
// each, so none is stopped or signalled.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "common/walk/native/unwind.hpp"

namespace tailfin::threads {

struct CaughtThread {
  walk::Registers registers;
  walk::InterpreterRegisters interpreter;
  std::string stack;  // From the stack pointer up.
};

struct Catch {
  std::map<pid_t, CaughtThread> threads;  // Those that have run in the time.
  bool is_denied = false;                 // The kernel allows no perf event.
};

Catch CatchRunning(const std::vector<pid_t>& ids, std::chrono::milliseconds patience);

}  // namespace tailfin::threads
