// A thread dump as `tailfin threads` prints it, whether of a live process or from a recording.
#pragma once

#include <string>
#include <vector>

#include "format/model/time.hpp"

namespace tailfin::cli {

struct ThreadReport {
  struct Frame {
    std::string method;
    int line = -1;
  };
  struct Thread {
    std::string name;
    uint64_t id = 0;  // In the process's own pid namespace.
    bool is_virtual = false;
    std::string state = {};
    std::string waiting_for = {};
    std::string owner = {};
    uint64_t owner_id = 0;
    uint64_t deadlock = 0;
    std::vector<Frame> stack = {};  // Leaf first.
    bool is_truncated = false;
  };

  uint32_t pid = 0;
  std::string name = {};
  model::Nanos time = 0;
  std::vector<Thread> threads = {};
  std::string missing = {};  // What a recorded dump lacks, and why.
};

void PrintAsText(const ThreadReport& report);
void PrintAsJson(const ThreadReport& report);

}  // namespace tailfin::cli
