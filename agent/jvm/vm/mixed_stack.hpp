// Stacks in a JVM: the native and VM frames that Java code has called, then the Java frames. The
// VM's own threads have native stacks.
#pragma once

#include "agent/core/stack.hpp"
#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {

struct ThreadRecord;

// Call it when classes and threads are tracked. `inside_vm` is any address in libjvm.
void StartWalkingJavaStacks(const void* inside_vm);

// The walker for a native method's event. It pushes only the Java frames, without the leading ones
// of classes whose names begin with the given text.
void WalkJavaCaller(agent::Writer& writer, const void* skipped_class, agent::StackBuffer& stack);

// Is shown each Java frame of one sample, from the leaf, in the signal handler.
class FrameObserver {
 public:
  virtual void Add(VmMethod method) = 0;

 protected:
  ~FrameObserver() = default;
};

// Takes over each sample that interrupts Java code. It makes an observer on its own stack, which
// other samples then do not need room for, and passes its arguments on to WalkObserved.
using ObservingWalker = void (*)(agent::Writer& writer, const ThreadRecord& thread,
                                 const ucontext_t& context, agent::StackBuffer& stack);
// Null ends the observing.
void ObserveJavaSamples(ObservingWalker walker);
void WalkObserved(agent::Writer& writer, const ThreadRecord& thread, const ucontext_t& context,
                  agent::StackBuffer& stack, FrameObserver& observer);

}  // namespace tailfin::jvm
