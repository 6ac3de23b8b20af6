// The language runtimes of a process, whose frames only their own readers understand. The samplers
// of running and of waiting threads share them. For the observer's job alone.
#pragma once

#include "common/process/hotspot/jvm_process.hpp"
#include "common/process/python/python_process.hpp"
#include "daemon/features/observe/observations.hpp"

namespace tailfin::daemon {

bool MayTrace(const symbols::TargetFiles& files);

class Runtimes {
 public:
  explicit Runtimes(const symbols::TargetFiles& files) : files_(files) {}

  // Opens a runtime that has appeared. One that cannot be read gets a notice, once.
  void Update(symbols::ProcessUnwinder& unwinder, Observations& out);

  bool is_jvm() const { return is_jvm_; }
  // These are null unless the runtime can be read.
  hotspot::JvmProcess* jvm() const { return jvm_.get(); }
  python::PythonProcess* python() const { return python_.get(); }
  // A runtime's name for a thread comes with its stack, which only one of the samplers may get.
  void RememberName(const model::Thread& thread);
  void RecallName(model::Thread& thread) const;
  void ForgetName(const model::Thread& thread) { named_.erase(thread.trace_id); }
  // Whether the process's owner may see what has just been read of its memory.
  bool MayShow() const { return files_.MayInspect(); }

 private:
  void OpenPython(symbols::ProcessUnwinder& unwinder, Observations& out);
  void CheckGo(const symbols::ProcessUnwinder& unwinder, Observations& out);

  const symbols::TargetFiles& files_;
  uint64_t generation_ = 0;  // Of the unwinder's code.
  bool is_jvm_ = false;
  std::unique_ptr<hotspot::JvmProcess> jvm_;
  model::Nanos next_try_of_jvm_ = 0;
  std::unique_ptr<python::PythonProcess> python_;
  bool has_given_up_python_ = false;
  bool has_told_of_go_ = false;
  std::unordered_map<uint64_t, model::Thread> named_;  // By trace id.
};

}  // namespace tailfin::daemon
