// Every thread of another process, with its state, its stack and the lock that it waits for. The
// process is never paused, so the threads are seen one after the other, within a short time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/process/hotspot/java_stack.hpp"
#include "common/process/symbols/process_unwinder.hpp"

namespace tailfin::threads {

struct DumpedThread {
  pid_t id = 0;        // As the reader's /proc has it.
  pid_t inner_id = 0;  // In the process's own pid namespace.
  std::string os_name = {};
  // Of a Java thread. One that carries a virtual thread appears as that thread.
  uint64_t java_id = 0;
  std::string java_name = {};
  bool is_virtual = false;
  std::string python_name = {};

  std::string state = {};
  // It has at most one of them: native frames, with any of Python, only if it has no Java ones.
  hotspot::JavaStack java = {};
  symbols::NativeStack native = {};

  std::string waiting_for = {};
  std::string owner = {};  // The name of the thread that holds that.
  pid_t owner_id = 0;      // Its `inner_id`; 0 for a virtual thread that is not mounted.
  uint32_t deadlock = 0;   // The threads of one cycle have one number, from 1.

  const std::string& name() const {
    return java_id != 0 ? java_name : !python_name.empty() ? python_name : os_name;
  }
};

struct ThreadDump {
  std::vector<DumpedThread> threads;  // None if the process has ended.
  std::vector<std::string> notices;   // What is missing, and why.
};

// `is_left_out` gets the kernel's name of each thread but the first.
ThreadDump DumpThreads(symbols::ModuleStore& store, const symbols::TargetFiles& files,
                       const std::function<bool(std::string_view)>& is_left_out);
// How many threads are in a deadlock. It costs a fraction of a dump, since it walks no stack.
std::vector<pid_t> ListDeadlockedThreads(symbols::ModuleStore& store,
                                         const symbols::TargetFiles& files);

}  // namespace tailfin::threads
