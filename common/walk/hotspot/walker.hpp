// Walks the Java frames of a thread from any instruction, without the VM's help. It needs no
// jmethodIDs, tells interpreted, compiled and inlined frames apart, and itself neither locks nor
// allocates. Call it within Vm::Guarded. Its functions are in walker_steps.hpp.
#pragma once

#include "common/walk/hotspot/code_cache.hpp"
#include "common/walk/hotspot/frame_kind.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::hotspot {

inline constexpr Address kWord = sizeof(Address);

// A virtual thread that has parked gets its frames back a few at a time. The others wait in the
// heap, in a list of chunks.
struct StackChunk {
  Address object = 0;  // 0 if there is no such chunk.
  Address top = 0;     // The stack pointer of its first frame.
  Address bottom = 0;  // The end of its last.
};

template <class Vm>
class FrameSink {
 public:
  // Frames come leaf first. False ends the walk.
  virtual bool Add(Method<Vm> method, int bytecode_index, FrameKind kind) = 0;
  // True if the sink knows the frames of this call in compiled code, and has added them. If not,
  // they are added one by one, and Remember follows.
  virtual bool Recall(uint64_t /*call_id*/) { return false; }
  virtual void Remember() {}
  // The newest chunk of what a JavaThread carries, and the one that is next older than another.
  virtual StackChunk NewestChunk(Address /*thread*/) { return {}; }
  virtual StackChunk OlderChunk(const StackChunk& /*chunk*/) { return {}; }

 protected:
  ~FrameSink() = default;
};

// A frame on the machine stack, and the instruction that it is at.
struct MachineFrame {
  Address pc;
  Address sp;
  Address fp;
};

// A thread as a signal or a perf event has caught it. The interpreter uses the other registers
// while it builds or leaves a frame.
struct Interruption {
  MachineFrame frame;
  walk::InterpreterRegisters registers;
};

template <class Vm>
class JavaWalker {
 public:
  using Sink = FrameSink<Vm>;

  // `thread` is HotSpot's JavaThread. Each walk is true if it has reached the first Java frame.
  JavaWalker(Address thread, Sink& sink, Vm vm = {});

  // A thread that leaves Java code notes its last frame in an anchor, until it returns.
  bool HasLeftJava() const;
  bool WalkFromAnchor();
  // From a frame that has made a call, such as an anchor had.
  bool WalkFromCall(MachineFrame frame) { return InStack(frame.sp) && Finish(Step::kMoved, frame); }
  // For a virtual thread that is not mounted, all of whose frames the sink's chunks have.
  bool WalkParked() { return UnwindParkedFrames(sink_) == Step::kEnd; }
  // For a thread that was caught in generated code.
  bool WalkInterrupted(const Interruption& context);
  // For a thread in other code. `frame` is as far as a walk of its native frames has come.
  bool WalkBelowNative(MachineFrame frame);
  // For a thread that has stopped in the interpreter, and whose frame pointer is not known.
  Address FindInterpretedFrame(Address sp) const;

 private:
  using Blob = CodeBlob<Vm>;

  enum class Step {
    kMoved,  // To the caller's frame.
    kEnd,    // There is no caller.
    kCut,    // The callers are out of reach, or not wanted.
    kLost,   // This is no frame.
  };

  bool InStack(Address address) const {
    return address >= stack_limit_ && address < stack_base_ && address % sizeof(Address) == 0;
  }

  Method<Vm> InterpretedMethod(const MachineFrame& frame) const;
  bool AddInterpreted(const MachineFrame& frame, Address bytecode, Sink& sink) const;

  // Steps over one frame that has made a call. If `sink` is null, they only check the frame.
  Step Unwind(MachineFrame& frame, Sink* sink) const;
  Step UnwindInterpreted(MachineFrame& frame, Address bytecode, Sink* sink) const;
  Step UnwindBlob(MachineFrame& frame, Sink* sink) const;
  Step UnwindParkedFrames(Sink& sink) const;
  Step UnwindChunk(Sink& sink) const;
  Step Pop(MachineFrame& frame, size_t frame_bytes) const;
  Step ResumeAt(Address anchor, MachineFrame& frame) const;
  Step AddCompiled(const Blob& blob, const MachineFrame& frame, Sink* sink) const;
  Step AddNear(const Blob& blob, Address pc, Sink* sink) const;
  Step AddScopes(const Blob& blob, int scope, Sink* sink) const;
  bool Finish(Step step, MachineFrame& frame);

  // The interrupted frame may be half built or half gone, so these look for its caller. Each is
  // true if it has set `frame` to one from which the next callers can be unwound too.
  bool Accept(const MachineFrame& guess, MachineFrame& frame) const;
  bool TryReturnSlot(Address slot, MachineFrame& frame) const;
  bool TrySearch(MachineFrame& frame);
  bool TryMethodEntry(const Interruption& context, MachineFrame& frame) const;
  bool HoldsInterpretedFrame(const MachineFrame& frame) const;

  Step LeaveInterpreter(const Interruption& context, MachineFrame& frame);
  Step LeaveCompiled(const Interruption& context, const Blob& blob, MachineFrame& frame);
  bool LeaveStub(const Interruption& context, const Blob& blob, MachineFrame& frame);
  bool LeaveAdapter(MachineFrame& frame);
  bool LeaveNative(MachineFrame& frame);

  [[no_unique_address]] Vm vm_;
  Address thread_;
  Address stack_base_;
  Address stack_limit_;
  Sink& sink_;
  int frames_to_check_ = 3;
};

}  // namespace tailfin::hotspot
