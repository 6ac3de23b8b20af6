// CPython in another process: its threads, their frames and its GIL. Nothing here needs the
// interpreter's help or pauses it. For one thread at a time.
//
// Whoever shows the results to somebody else asks TargetFiles::MayInspect after reading them.
#pragma once

#include <chrono>
#include <memory>
#include <unordered_map>

#include "common/process/blocked_call.hpp"
#include "common/process/python/frame_reader.hpp"
#include "common/process/python/mixed_stack.hpp"

namespace tailfin::python {

inline constexpr std::string_view kGil = "GIL";

// By the names of its files alone, so it waits for none of them.
bool IsInterpreterFile(std::string_view path);

// Threads are named by their ids in the process's own pid namespace.
class PythonProcess {
 public:
  // Null if the process has no CPython. If it has one that cannot be read, `problem` says why.
  static std::unique_ptr<PythonProcess> Open(const symbols::ProcessUnwinder& unwinder, pid_t pid,
                                             std::string& problem);

  const Interpreter& interpreter() const { return interpreter_; }

  Stack ReadStack(pid_t thread);
  // The name that `threading` has for it, as of its last stack; empty if there is none.
  std::string NameOf(pid_t id);

  bool HoldsGil(pid_t thread) const;
  // Nothing unless the call waits for a GIL. Otherwise its holder, or 0 if that is not known.
  std::optional<pid_t> FindGilWait(const BlockedCall& call) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Thread {
    std::unique_ptr<FrameReader> frames;
    uint64_t id_in_state = 0;
    Address gil = 0;
    bool is_main = false;
    std::string name = {};
    Clock::time_point named_at = {};
  };

  PythonProcess(pid_t pid, const Layout& layout, Address runtime, Interpreter interpreter,
                bool has_musl);
  void ListThreads();
  Address HolderOf(Address gil) const;

  const Objects objects_;
  const Address runtime_;
  const Interpreter interpreter_;
  const bool has_musl_;
  const pid_t main_thread_;
  CodeObjects codes_{objects_};
  std::unordered_map<pid_t, Thread> threads_;
  // For each thread that had no Python frames, when the threads were last listed for its sake.
  std::unordered_map<pid_t, Clock::time_point> sought_at_;
};

}  // namespace tailfin::python
