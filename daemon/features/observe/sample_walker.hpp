// Turns what the kernel has copied of a running thread into its stack, in whichever language.
#pragma once

#include "daemon/features/observe/program.hpp"
#include "daemon/features/observe/runtimes.hpp"

namespace tailfin::daemon {

class SampleWalker {
 public:
  SampleWalker(Program& program, symbols::ProcessUnwinder& unwinder, Runtimes& runtimes)
      : program_(program), unwinder_(unwinder), runtimes_(runtimes) {}

  // Before the samples that have come together.
  void BeginBatch() { has_read_jvm_ = false; }
  // Nothing for a sample that has no frame outside the kernel. `thread` gets the name that its
  // runtime has for it.
  std::optional<ObservedStack> Walk(const QueuedSample& sample, model::Thread& thread,
                                    Observations& out);

 private:
  symbols::NativeStack WalkNative(const QueuedSample& sample);
  symbols::NativeStack WalkPython(const QueuedSample& sample, model::Thread& thread);
  bool GoesOnRunning(const QueuedSample& sample, pid_t inner_id) const;
  void AddJavaFrames(const QueuedSample& sample, model::Thread& thread, ObservedStack& stack);

  Program& program_;
  symbols::ProcessUnwinder& unwinder_;
  Runtimes& runtimes_;
  bool has_read_jvm_ = false;
};

}  // namespace tailfin::daemon
