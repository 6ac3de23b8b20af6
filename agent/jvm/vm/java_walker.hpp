// Walks the Java frames of the calling thread from any instruction, without the VM's help. It needs
// no jmethodIDs, tells interpreted, compiled and inlined frames apart, and neither locks nor
// allocates. Call it under the fault guard.
#pragma once

#include <ucontext.h>

#include "agent/jvm/vm/code_cache.hpp"
#include "format/wire/records.hpp"

namespace tailfin::jvm {

class FrameSink {
 public:
  // Frames come leaf first. False ends the walk.
  virtual bool Add(VmMethod method, int bytecode_index, wire::FrameKind kind) = 0;
  // True if the sink knows the frames of this call in compiled code, and has added them. If not,
  // they are added one by one, and Remember follows.
  virtual bool Recall(uint64_t /*call_id*/) { return false; }
  virtual void Remember() {}

 protected:
  ~FrameSink() = default;
};

// A frame on the machine stack, and the instruction that it is at.
struct MachineFrame {
  Address pc;
  Address sp;
  Address fp;
};

class JavaWalker {
 public:
  // `thread` is HotSpot's JavaThread. Both walks are true if they reached the first Java frame.
  JavaWalker(Address thread, FrameSink& sink);

  // For a thread that a signal has caught in generated code.
  bool WalkInterrupted(const ucontext_t& context);
  // For a thread in other code. `frame` is as far as a walk of its native frames has come.
  bool WalkBelowNative(MachineFrame frame);

 private:
  enum class Step {
    kMoved,  // To the caller's frame.
    kEnd,    // There is no caller.
    kCut,    // The callers are out of reach, or not wanted.
    kLost,   // This is no frame.
  };

  bool InStack(Address address) const {
    return address >= stack_limit_ && address < stack_base_ && address % sizeof(Address) == 0;
  }

  bool HasLeftJava() const;
  bool WalkFromAnchor();

  // Steps over one frame that has made a call. If `sink` is null, they only check the frame.
  Step Unwind(MachineFrame& frame, FrameSink* sink) const;
  Step UnwindInterpreted(MachineFrame& frame, Address bytecode, FrameSink* sink) const;
  Step UnwindBlob(MachineFrame& frame, FrameSink* sink) const;
  Step UnwindParkedFrames(FrameSink& sink) const;
  Step UnwindChunk(FrameSink& sink) const;
  Step Pop(MachineFrame& frame, size_t frame_bytes) const;
  Step ResumeAt(Address anchor, MachineFrame& frame) const;
  Step AddCompiled(const CodeBlob& blob, const MachineFrame& frame, FrameSink* sink) const;
  static Step AddNear(const CodeBlob& blob, Address pc, FrameSink* sink);
  static Step AddScopes(const CodeBlob& blob, int scope, FrameSink* sink);
  bool Finish(Step step, MachineFrame& frame);

  // The interrupted frame may be half built or half gone, so these look for its caller. Each is
  // true if it has set `frame` to one from which the next callers can be unwound too.
  bool Accept(const MachineFrame& guess, MachineFrame& frame) const;
  bool TryReturnSlot(Address slot, MachineFrame& frame) const;
  bool TrySearch(MachineFrame& frame);
  bool TryMethodEntry(const ucontext_t& context, MachineFrame& frame) const;
  bool HoldsInterpretedFrame(const MachineFrame& frame) const;

  Step LeaveInterpreter(const ucontext_t& context, MachineFrame& frame);
  Step LeaveCompiled(const CodeBlob& blob, MachineFrame& frame);
  bool LeaveStub(const ucontext_t& context, const CodeBlob& blob, MachineFrame& frame);
  bool LeaveAdapter(MachineFrame& frame);
  bool LeaveNative(MachineFrame& frame);

  Address thread_;
  Address stack_base_;
  Address stack_limit_;
  FrameSink& sink_;
  int frames_to_check_ = 3;
};

}  // namespace tailfin::jvm
