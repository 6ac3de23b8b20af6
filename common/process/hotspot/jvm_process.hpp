// A HotSpot JVM in another process. Nothing here needs the JVM's help or disturbs it, so it works
// on one that is stopped, or stuck before a safepoint. For one thread at a time.
//
// Whoever shows the results to somebody else asks TargetFiles::MayInspect after reading them.
#pragma once

#include <memory>
#include <unordered_set>

#include "common/process/hotspot/stack_reader.hpp"
#include "common/process/hotspot/thread_reader.hpp"
#include "common/process/symbols/module_store.hpp"
#include "common/process/symbols/process_unwinder.hpp"

namespace tailfin::hotspot {

inline constexpr std::string_view kJvmLibrary = "/libjvm.so";

// A thread as a perf event has caught it.
struct CaughtRegisters {
  walk::Registers registers;
  walk::InterpreterRegisters interpreter;
};

class JvmProcess {
 public:
  // Null if the process has no JVM, or none that has started yet. If it has one that can never be
  // read, `problem` says why.
  static std::unique_ptr<JvmProcess> Open(symbols::ModuleStore& store,
                                          const symbols::TargetFiles& files, std::string& problem);

  int version() const { return state_->layout.version; }
  JavaHeap& heap() { return heap_; }
  ThreadReader& threads() { return threads_; }
  StackReader& stacks() { return stacks_; }

  // HotSpot's JavaThread for an id in the process's own pid namespace; 0 if it is no Java thread.
  // The JVM's list is read again, for an id that is new, once after each NoteNewThreads.
  Address FindThread(pid_t inner_id);
  void NoteNewThreads() { is_list_old_ = true; }
  // For a thread that was not found, and now shows Java frames. Native threads can join a JVM.
  void NoteJoinedThread(pid_t inner_id) { strangers_.erase(inner_id); }

  // For a thread that may be anywhere; `copy` is its stack from the stack pointer up. Nothing if
  // it has no Java frames. `is_still` says that it has not run since.
  std::optional<JavaStack> WalkCaught(Address thread, const CaughtRegisters& caught,
                                      const std::string& copy, symbols::ProcessUnwinder& unwinder,
                                      bool is_still);
  // Its id is 0 if a collector may have moved the thread's object meanwhile.
  JavaIdentity Identify(Address thread, const std::string& os_name);

  // The name of the thread that holds what `waiter` waits for; empty if none is found.
  std::string NameOwner(const JavaThreadFacts& waiter);

  // Whatever is read after this call is at least as new as the call.
  void Forget();
  void ReadAhead() { state_->memory.ReadAhead(); }

 private:
  JvmProcess(std::unique_ptr<RemoteVm::State> state, const Tables<RemoteVm>& tables);

  std::unique_ptr<RemoteVm::State> state_;
  JavaHeap heap_;
  ThreadReader threads_;
  StackReader stacks_;
  std::unordered_map<pid_t, Address> list_;
  std::unordered_set<pid_t> strangers_;  // Those that were not in the list.
  bool is_list_old_ = true;
};

}  // namespace tailfin::hotspot
