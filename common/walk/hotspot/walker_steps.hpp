// The steps of a JavaWalker that are the same on every processor. A compiled frame has a fixed
// size, and ends with the caller's frame pointer and the return address. An interpreted frame is
// found by the frame pointer, and keeps its state just below that.
#pragma once

#include "common/settings/limits.hpp"
#include "common/walk/hotspot/walker.hpp"

#ifdef __x86_64__
#include "common/walk/hotspot/walker_x86_64.hpp"
#else
#include "common/walk/hotspot/walker_aarch64.hpp"
#endif

namespace tailfin::hotspot {

template <class Vm>
Method<Vm> JavaWalker<Vm>::InterpretedMethod(const MachineFrame& frame) const {
  return Method<Vm>(Load(vm_, frame.fp - kMethodSlot), vm_);
}

// `bytecode` is the interpreter's register, which is newer than the frame's copy if it is valid.
template <class Vm>
bool JavaWalker<Vm>::AddInterpreted(const MachineFrame& frame, Address bytecode, Sink& sink) const {
  const Method<Vm> method = InterpretedMethod(frame);
  int index = method.BytecodeIndex(bytecode);
  if (index < 0) index = method.BytecodeIndex(Load(vm_, frame.fp - BytecodeSlot(vm_)));
  return sink.Add(method, index, method.is_native() ? FrameKind::kNative : FrameKind::kInterpreted);
}

template <class Vm>
JavaWalker<Vm>::JavaWalker(Address thread, Sink& sink, Vm vm)
    : vm_(vm),
      thread_(thread),
      stack_base_(Load(vm_, thread + vm_->thread.stack_base)),
      stack_limit_(stack_base_ - Load(vm_, thread + vm_->thread.stack_size)),
      sink_(sink) {}

template <class Vm>
bool JavaWalker<Vm>::HasLeftJava() const {
  return Load(vm_, thread_ + vm_->thread.anchor + vm_->anchor.sp) != 0;
}

template <class Vm>
bool JavaWalker<Vm>::WalkFromAnchor() {
  MachineFrame frame{};
  return Finish(ResumeAt(thread_ + vm_->thread.anchor, frame), frame);
}

template <class Vm>
bool JavaWalker<Vm>::WalkBelowNative(MachineFrame frame) {
  if (!InStack(frame.sp)) return false;
  stack_limit_ = frame.sp;
  frame.sp += PushedForLeafCall(vm_, frame.pc);
  const bool found =
      Accept(MachineFrame(frame), frame) || LeaveAdapter(frame) || LeaveNative(frame);
  return found && Finish(Step::kMoved, frame);
}

template <class Vm>
bool JavaWalker<Vm>::WalkInterrupted(const Interruption& context) {
  MachineFrame frame = context.frame;
  if (!InStack(frame.sp)) return false;
  stack_limit_ = frame.sp;
  if (IsInInterpreter(frame.pc, vm_)) return Finish(LeaveInterpreter(context, frame), frame);
  const Blob blob = Blob::Containing(frame.pc, vm_);
  if (!blob) return false;
  if (blob.is_compiled_method() || blob.is_native_wrapper()) {
    return Finish(LeaveCompiled(context, blob, frame), frame);
  }
  return LeaveStub(context, blob, frame) && Finish(Step::kMoved, frame);
}

// Only operands and monitors lie between the stack pointer and the frame, and none of them is
// stale. So the first place that holds a method and a pointer into its bytecodes is the right one.
template <class Vm>
Address JavaWalker<Vm>::FindInterpretedFrame(Address sp) const {
  constexpr Address kReach = 128 * kWord;
  for (MachineFrame frame{0, sp, sp}; frame.fp < sp + kReach; frame.fp += kWord) {
    if (HoldsInterpretedFrame(frame) &&
        InterpretedMethod(frame).BytecodeIndex(Load(vm_, frame.fp - BytecodeSlot(vm_))) >= 0) {
      return frame.fp;
    }
  }
  return 0;
}

template <class Vm>
bool JavaWalker<Vm>::Finish(Step step, MachineFrame& frame) {
  while (step == Step::kMoved) step = Unwind(frame, &sink_);
  return step == Step::kEnd;
}

// Every step raises the stack pointer, so a walk ends.
template <class Vm>
auto JavaWalker<Vm>::Unwind(MachineFrame& frame, Sink* sink) const -> Step {
  if (IsInInterpreter(frame.pc, vm_)) return UnwindInterpreted(frame, 0, sink);
  if (frame.pc != Load(vm_, vm_->code.call_stub_return)) return UnwindBlob(frame, sink);
  if (!InStack(frame.fp) || frame.fp < frame.sp + kCallWrapperSlot) return Step::kLost;
  const Address wrapper = Load(vm_, frame.fp - kCallWrapperSlot);
  if (!InStack(wrapper) || wrapper <= frame.fp) return Step::kLost;
  return ResumeAt(wrapper + vm_->anchor.in_call_wrapper, frame);
}

// An anchor holds the last Java frame of a thread that has left Java code.
template <class Vm>
auto JavaWalker<Vm>::ResumeAt(Address anchor, MachineFrame& frame) const -> Step {
  const Address sp = Load(vm_, anchor + vm_->anchor.sp);
  if (sp == 0) return Step::kEnd;
  if (!InStack(sp) || sp <= frame.sp) return Step::kLost;
  const Address pc = Load(vm_, anchor + vm_->anchor.pc);
  frame = {pc != 0 ? pc : ReturnAt(vm_, sp - kWord), sp, Load(vm_, anchor + vm_->anchor.fp)};
  return Step::kMoved;
}

template <class Vm>
bool JavaWalker<Vm>::HoldsInterpretedFrame(const MachineFrame& frame) const {
  return InStack(frame.fp) && frame.fp >= frame.sp + BytecodeSlot(vm_) &&
         InterpretedMethod(frame).IsPlausible();
}

template <class Vm>
auto JavaWalker<Vm>::UnwindInterpreted(MachineFrame& frame, Address bytecode, Sink* sink) const
    -> Step {
  if (!HoldsInterpretedFrame(frame)) return Step::kLost;
  if (sink != nullptr && !AddInterpreted(frame, bytecode, *sink)) return Step::kCut;
  const Address sender_sp = SenderSpOf(vm_, frame.fp);
  if (!InStack(sender_sp) || sender_sp <= frame.fp) return Step::kLost;
  frame = {ReturnAt(vm_, frame.fp + kWord), sender_sp, Load(vm_, frame.fp)};
  return Step::kMoved;
}

template <class Vm>
auto JavaWalker<Vm>::UnwindBlob(MachineFrame& frame, Sink* sink) const -> Step {
  const Blob blob = Blob::Containing(frame.pc, vm_);
  if (!blob) return Step::kLost;
  if (blob.is_compiled_method()) {
    if (const Step step = AddCompiled(blob, frame, sink); step != Step::kMoved) return step;
  } else if (blob.is_native_wrapper()) {
    const Method<Vm> method(blob.method(), vm_);
    if (!method.IsPlausible()) return Step::kLost;
    // A virtual thread's frames end here, and its carrier's begin.
    if (method.name() == "enterSpecial") return Step::kEnd;
    if (sink != nullptr && !sink->Add(method, -1, FrameKind::kNative)) return Step::kCut;
  } else if (blob.name().find("continuation") != std::string_view::npos) {
    // Returning here fetches more of a virtual thread's frames from the heap.
    return sink != nullptr ? UnwindParkedFrames(*sink) : Step::kCut;
  } else if (blob.name().starts_with("upcall_stub") && blob.upcall_anchor() != kAbsent) {
    const Address anchor = frame.sp + blob.upcall_anchor();
    return InStack(anchor) ? ResumeAt(anchor, frame) : Step::kLost;
  }
  return Pop(frame, blob.frame_bytes());
}

template <class Vm>
auto JavaWalker<Vm>::UnwindParkedFrames(Sink& sink) const -> Step {
  Step step = Step::kCut;
  JavaWalker in_heap = *this;
  size_t chunks_left = settings::kMaxFrames;
  for (StackChunk chunk = sink.NewestChunk(thread_); chunk.object != 0;
       chunk = sink.OlderChunk(chunk)) {
    if (--chunks_left == 0) return Step::kLost;
    in_heap.stack_limit_ = chunk.top;
    in_heap.stack_base_ = chunk.bottom;
    if (in_heap.stack_limit_ >= in_heap.stack_base_) continue;
    if (!vm_.MayRead(in_heap.stack_limit_) || !vm_.MayRead(in_heap.stack_base_ - 1))
      return Step::kLost;
    step = in_heap.UnwindChunk(sink);
    if (step != Step::kEnd) break;
  }
  return step;
}

// Frames in a chunk are as on a stack, except that each pointer to another place in the chunk is
// a distance in words.
template <class Vm>
auto JavaWalker<Vm>::UnwindChunk(Sink& sink) const -> Step {
  const auto relative = [this](Address base, Address slot) {
    return base + Load(vm_, slot) * kWord;
  };
  for (Address sp = stack_limit_; sp + 2 * kWord < stack_base_;) {
    const Address link = sp - 2 * kWord;
    MachineFrame frame{ReturnAt(vm_, sp - kWord), sp, relative(link, link)};
    if (IsInInterpreter(frame.pc, vm_)) {
      if (!HoldsInterpretedFrame(frame)) return Step::kLost;
      if (!AddInterpreted(frame, 0, sink)) return Step::kCut;
      if (relative(frame.fp, frame.fp - LocalsSlot(vm_)) + kWord >= stack_base_) break;
      sp = frame.fp + 2 * kWord;
      frame = {ReturnAt(vm_, sp - kWord), relative(frame.fp, frame.fp - kSenderSpSlot), 0};
      if (IsInInterpreter(frame.pc, vm_)) continue;
    }
    // A compiled caller of an interpreted method has its stack pointer above the return address.
    const Blob blob = Blob::Containing(frame.pc, vm_);
    // A thread that has left its carrier for a monitor has a stub or a native method on top.
    if (!blob || frame.sp < sp || (!blob.is_compiled_method() && sp != stack_limit_))
      return Step::kLost;
    const Step step = blob.is_compiled_method()  ? AddCompiled(blob, frame, &sink)
                      : blob.is_native_wrapper() ? AddNear(blob, frame.pc, &sink)
                                                 : Step::kMoved;
    if (step != Step::kMoved) return step;
    if (blob.frame_bytes() == 0) return Step::kLost;
    sp = frame.sp + blob.frame_bytes();
  }
  return Step::kEnd;
}

template <class Vm>
auto JavaWalker<Vm>::Pop(MachineFrame& frame, size_t frame_bytes) const -> Step {
  const Address sp = frame.sp + frame_bytes;
  if (frame_bytes == 0 || !InStack(sp)) return Step::kLost;
  frame = {ReturnAt(vm_, sp - kWord), sp, Load(vm_, sp - 2 * kWord)};
  return Step::kMoved;
}

template <class Vm>
auto JavaWalker<Vm>::AddCompiled(const Blob& blob, const MachineFrame& frame, Sink* sink) const
    -> Step {
  const bool is_deoptimized =
      frame.pc >= blob.stubs_begin() && InStack(blob.OriginalPcSlot(frame.sp));
  const Address pc = is_deoptimized ? Load(vm_, blob.OriginalPcSlot(frame.sp)) : frame.pc;
  if (sink != nullptr && blob.Contains(pc) && sink->Recall(blob.CallId(pc))) return Step::kMoved;
  if (const int scope = blob.ScopeOfCall(pc); scope != kNoScope) {
    const Step step = AddScopes(blob, scope, sink);
    if (sink != nullptr && blob.Contains(pc) && step == Step::kMoved) sink->Remember();
    return step;
  }
  // A call of a stub, or of a function that cannot stop at a safepoint, has no scope of its own.
  if (!blob.Contains(pc) || !blob.HasBuiltFrameAt(pc) || !FollowsCall(vm_, pc)) return Step::kLost;
  return AddNear(blob, pc, sink);
}

template <class Vm>
auto JavaWalker<Vm>::AddNear(const Blob& blob, Address pc, Sink* sink) const -> Step {
  const bool is_built = blob.HasBuiltFrameAt(pc);
  const int scope = is_built && blob.is_compiled_method() ? blob.ScopeNear(pc) : kNoScope;
  if (scope != kNoScope) return AddScopes(blob, scope, sink);
  const Method<Vm> method(blob.method(), vm_);
  if (!method.IsPlausible()) return Step::kLost;
  const FrameKind kind = method.is_native() ? FrameKind::kNative : FrameKind::kCompiled;
  const int index = is_built || method.is_native() ? -1 : 0;
  return sink == nullptr || sink->Add(method, index, kind) ? Step::kMoved : Step::kCut;
}

template <class Vm>
auto JavaWalker<Vm>::AddScopes(const Blob& blob, int scope, Sink* sink) const -> Step {
  if (scope == kNoScope) return Step::kLost;
  while (sink != nullptr && scope != kNoScope) {
    const Scope read = blob.ReadScope(scope);
    const Method<Vm> method(read.method, vm_);
    // Callers are written first.
    if (read.caller >= scope || !method.IsPlausible()) return Step::kLost;
    const FrameKind kind = read.caller == kNoScope ? FrameKind::kCompiled : FrameKind::kInlined;
    if (!sink->Add(method, read.bytecode_index, kind)) return Step::kCut;
    scope = read.caller;
  }
  return Step::kMoved;
}

template <class Vm>
bool JavaWalker<Vm>::Accept(const MachineFrame& guess, MachineFrame& frame) const {
  if (!InStack(guess.sp) || !IsInCodeCache(guess.pc, vm_)) return false;
  MachineFrame trial = guess;
  Step step = Step::kMoved;
  const bool readable = vm_.Guarded([&] {
    for (int count = 0; count < frames_to_check_ && step == Step::kMoved; ++count) {
      step = Unwind(trial, nullptr);
    }
  });
  if (!readable || step == Step::kLost) return false;
  frame = guess;
  return true;
}

// The caller's fp is either saved under the return address or still in the register.
template <class Vm>
bool JavaWalker<Vm>::TryReturnSlot(Address slot, MachineFrame& frame) const {
  if (!InStack(slot)) return false;
  const Address pc = ReturnAt(vm_, slot);
  return (slot > frame.sp && Accept({pc, slot + kWord, Load(vm_, slot - kWord)}, frame)) ||
         Accept({pc, slot + kWord, frame.fp}, frame);
}

template <class Vm>
bool JavaWalker<Vm>::TrySearch(MachineFrame& frame) {
  constexpr Address kReach = 128 * kWord;
  // Unused parts of a frame still hold the frames of earlier calls, which look like a valid chain
  // for a few steps.
  frames_to_check_ = 32;
  for (Address slot = frame.sp; slot < frame.sp + kReach; slot += kWord) {
    if (TryReturnSlot(slot, frame)) return true;
  }
  return false;
}

// Java code calls stubs and small functions of the VM without leaving an anchor. Most keep a chain
// of fp, but one that does not may leave that of an interpreted frame far below in the register.
template <class Vm>
bool JavaWalker<Vm>::LeaveNative(MachineFrame& frame) {
  if (TryReturnSlot(frame.sp, frame)) return true;
  for (Address link = frame.fp, below = 0; InStack(link) && link > below;
       below = link, link = Load(vm_, link)) {
    if (!IsInCodeCache(ReturnAt(vm_, link + kWord), vm_)) continue;
    bool interpreted = false;
    vm_.Guarded([&] { interpreted = HoldsInterpretedFrame({0, frame.sp, link}); });
    if (!interpreted && TryReturnSlot(link + kWord, frame)) return true;
    break;
  }
  return TrySearch(frame);
}

}  // namespace tailfin::hotspot
