// Keeps the samples of processes that nobody records inside the kernel.
//
// A BPF hash map gives each recorded process the key of the clock that it wants. Two programs of a
// dozen instructions use it: a gate on each clock, and an enroller on the page faults of a tree.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "common/base/file.hpp"

namespace tailfin::perf {

bool IsInInitialPidNamespace();

class ProcessFilter {
 public:
  // No clock has this key. It keeps an enroller from adding the process again.
  static constexpr uint32_t kNoClock = 0;

  // Without the privilege, everything below fails.
  explicit ProcessFilter(uint32_t most_processes);

  // From a nested pid namespace, the programs see only the processes of that very namespace.
  static bool CanSee(pid_t pid);

  // A program that passes a sample only if the running process has this key.
  Descriptor LoadGate(uint32_t key) const;
  // A program that passes nothing, and gives the running process this key unless it has one.
  Descriptor LoadEnroller(uint32_t key) const;

  bool Set(pid_t pid, uint32_t key) const;
  void Erase(pid_t pid) const;

 private:
  Descriptor map_;
};

// Threads that inherit the event inherit its program too.
bool AttachProgram(const Descriptor& event, const Descriptor& program);

}  // namespace tailfin::perf
