// Hears from the kernel of each exec below this process, however short the program's life. Where
// perf events are denied it hears nothing.
#pragma once

#include <sys/types.h>

#include <list>
#include <string>
#include <vector>

#include "common/process/perf/perf_ring.hpp"

namespace tailfin::cli {

struct ProgramStart {
  pid_t pid;
  std::string name;
  uint64_t time;  // Only for their order, which each processor's ring keeps for itself.
};

class ProgramStarts {
 public:
  // It covers the children that are forked from now on.
  ProgramStarts();

  // Those since the last call.
  std::vector<ProgramStart> Take();

 private:
  std::vector<Descriptor> events_;
  std::list<perf::Ring> rings_;
};

}  // namespace tailfin::cli
