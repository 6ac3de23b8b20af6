// HotSpot's frames on x86-64. A compiled frame has a fixed size, and ends with the caller's rbp and
// the return address. An interpreted frame is found by rbp, and keeps its state just below that.
#include <array>

#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/java_walker.hpp"
#include "agent/jvm/vm/stack_chunk.hpp"

namespace tailfin::jvm {
namespace {

using namespace std::string_view_literals;
using wire::FrameKind;

constexpr Address kWord = sizeof(Address);

// Below rbp.
constexpr Address kSenderSpSlot = 1 * kWord;
constexpr Address kMethodSlot = 3 * kWord;
constexpr Address kLocalsSlot = 7 * kWord;
constexpr Address kCallWrapperSlot = 6 * kWord;  // Of the frame by which C++ calls Java.
Address BytecodeSlot() { return (vm.version > 8 ? 8 : 7) * kWord; }

Address Register(const ucontext_t& context, int name) { return context.uc_mcontext.gregs[name]; }

bool CodeIs(Address pc, std::string_view bytes) {
  return std::string_view(reinterpret_cast<const char*>(pc), bytes.size()) == bytes;
}

constexpr auto kPushRbp = "\x55"sv;
constexpr auto kPopRbp = "\x5d"sv;
constexpr auto kReturn = "\xc3"sv;
constexpr auto kTouchStack = "\x89\x84\x24"sv;
constexpr auto kSubtractFromRsp = "\x48\x81\xec"sv;

bool FollowsCall(Address pc) {
  constexpr auto kCallRelative = "\xe8"sv;
  constexpr auto kCallR10 = "\x41\xff\xd2"sv;
  constexpr auto kCallRax = "\xff\xd0"sv;
  return CodeIs(pc - 5, kCallRelative) || CodeIs(pc - 3, kCallR10) || CodeIs(pc - 2, kCallRax);
}

// Whether only a safepoint poll lies between `pc` and the return.
bool IsAboutToReturn(Address pc) {
  struct Instruction {
    std::string_view start;
    size_t size;
  };
  static constexpr std::array<Instruction, 8> kPolls{{
      {"\x49\x3b\x67", 4},  // cmp rsp, [r15 + byte]
      {"\x49\x3b\xa7", 7},  // cmp rsp, [r15 + int]
      {"\x4d\x8b\x57", 4},  // mov r10, [r15 + byte]
      {"\x4d\x8b\x97", 7},  // mov r10, [r15 + int]
      {"\x49\xba", 10},     // mov r10, long
      {"\x0f\x87", 6},      // ja
      {"\x41\x85\x02", 3},  // test [r10], eax
      {"\x85\x05", 6},      // test [rip + int], eax
  }};
  for (const Instruction& poll : kPolls) {
    if (CodeIs(pc, poll.start)) pc += poll.size;
  }
  return CodeIs(pc, kReturn);
}

// How far above rsp the return address is, in a compiled method.
Address ReturnSlotDistance(const CodeBlob& blob, Address pc) {
  if (!blob.HasBuiltFrameAt(pc)) {
    if (pc <= blob.verified_entry() || CodeIs(pc, kPushRbp) || CodeIs(pc, kTouchStack)) return 0;
    if (CodeIs(pc - 1, kPushRbp)) return kWord;
    if (CodeIs(pc, kSubtractFromRsp)) return 0;
  }
  if (pc >= blob.stubs_begin() || IsAboutToReturn(pc)) return 0;
  if (CodeIs(pc, kPopRbp)) return kWord;
  return blob.frame_bytes() - kWord;
}

Address InterpretedMethod(const MachineFrame& frame) { return Load(frame.fp - kMethodSlot); }

// `bytecode` is the interpreter's register, which is newer than the frame's copy if it is valid.
bool AddInterpreted(const MachineFrame& frame, Address bytecode, FrameSink& sink) {
  const VmMethod method(InterpretedMethod(frame));
  int index = method.BytecodeIndex(bytecode);
  if (index < 0) index = method.BytecodeIndex(Load(frame.fp - BytecodeSlot()));
  return sink.Add(method, index, method.is_native() ? FrameKind::kNative : FrameKind::kInterpreted);
}

}  // namespace

JavaWalker::JavaWalker(Address thread, FrameSink& sink)
    : thread_(thread),
      stack_base_(Load(thread + vm.thread.stack_base)),
      stack_limit_(stack_base_ - Load(thread + vm.thread.stack_size)),
      sink_(sink) {}

bool JavaWalker::HasLeftJava() const {
  return Load(thread_ + vm.thread.anchor + vm.anchor.sp) != 0;
}

bool JavaWalker::WalkFromAnchor() {
  MachineFrame frame{};
  return Finish(ResumeAt(thread_ + vm.thread.anchor, frame), frame);
}

bool JavaWalker::WalkBelowNative(MachineFrame frame) {
  if (HasLeftJava()) return WalkFromAnchor();
  if (!InStack(frame.sp)) return false;
  stack_limit_ = frame.sp;
  const bool found =
      Accept(MachineFrame(frame), frame) || LeaveAdapter(frame) || LeaveNative(frame);
  return found && Finish(Step::kMoved, frame);
}

bool JavaWalker::WalkInterrupted(const ucontext_t& context) {
  if (HasLeftJava()) return WalkFromAnchor();
  MachineFrame frame{Register(context, REG_RIP), Register(context, REG_RSP),
                     Register(context, REG_RBP)};
  if (!InStack(frame.sp)) return false;
  stack_limit_ = frame.sp;
  if (IsInInterpreter(frame.pc)) return Finish(LeaveInterpreter(context, frame), frame);
  const CodeBlob blob = CodeBlob::Containing(frame.pc);
  if (!blob) return false;
  if (blob.is_compiled_method() || blob.is_native_wrapper()) {
    return Finish(LeaveCompiled(blob, frame), frame);
  }
  return LeaveStub(context, blob, frame) && Finish(Step::kMoved, frame);
}

bool JavaWalker::Finish(Step step, MachineFrame& frame) {
  while (step == Step::kMoved) step = Unwind(frame, &sink_);
  return step == Step::kEnd;
}

// Every step raises the stack pointer, so a walk ends.
JavaWalker::Step JavaWalker::Unwind(MachineFrame& frame, FrameSink* sink) const {
  if (IsInInterpreter(frame.pc)) return UnwindInterpreted(frame, 0, sink);
  if (frame.pc != Load(vm.code.call_stub_return)) return UnwindBlob(frame, sink);
  if (!InStack(frame.fp) || frame.fp < frame.sp + kCallWrapperSlot) return Step::kLost;
  const Address wrapper = Load(frame.fp - kCallWrapperSlot);
  if (!InStack(wrapper) || wrapper <= frame.fp) return Step::kLost;
  return ResumeAt(wrapper + vm.anchor.in_call_wrapper, frame);
}

// An anchor holds the last Java frame of a thread that has left Java code.
JavaWalker::Step JavaWalker::ResumeAt(Address anchor, MachineFrame& frame) const {
  const Address sp = Load(anchor + vm.anchor.sp);
  if (sp == 0) return Step::kEnd;
  if (!InStack(sp) || sp <= frame.sp) return Step::kLost;
  const Address pc = Load(anchor + vm.anchor.pc);
  frame = {pc != 0 ? pc : Load(sp - kWord), sp, Load(anchor + vm.anchor.fp)};
  return Step::kMoved;
}

bool JavaWalker::HoldsInterpretedFrame(const MachineFrame& frame) const {
  return InStack(frame.fp) && frame.fp >= frame.sp + BytecodeSlot() &&
         VmMethod(InterpretedMethod(frame)).IsPlausible();
}

JavaWalker::Step JavaWalker::UnwindInterpreted(MachineFrame& frame, Address bytecode,
                                               FrameSink* sink) const {
  if (!HoldsInterpretedFrame(frame)) return Step::kLost;
  if (sink != nullptr && !AddInterpreted(frame, bytecode, *sink)) return Step::kCut;
  const Address sender_sp = Load(frame.fp - kSenderSpSlot);
  if (!InStack(sender_sp) || sender_sp <= frame.fp) return Step::kLost;
  frame = {Load(frame.fp + kWord), sender_sp, Load(frame.fp)};
  return Step::kMoved;
}

JavaWalker::Step JavaWalker::UnwindBlob(MachineFrame& frame, FrameSink* sink) const {
  const CodeBlob blob = CodeBlob::Containing(frame.pc);
  if (!blob) return Step::kLost;
  if (blob.is_compiled_method()) {
    if (const Step step = AddCompiled(blob, frame, sink); step != Step::kMoved) return step;
  } else if (blob.is_native_wrapper()) {
    const VmMethod method(blob.method());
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

JavaWalker::Step JavaWalker::UnwindParkedFrames(FrameSink& sink) const {
  Step step = Step::kCut;
  JavaWalker in_heap = *this;
  size_t chunks_left = wire::kMaxFrames;
  for (StackChunk chunk = StackChunk::Of(thread_); chunk; chunk = chunk.parent()) {
    if (--chunks_left == 0) return Step::kLost;
    in_heap.stack_limit_ = chunk.top();
    in_heap.stack_base_ = chunk.bottom();
    if (in_heap.stack_limit_ >= in_heap.stack_base_) continue;
    if (!MayRead(in_heap.stack_limit_) || !MayRead(in_heap.stack_base_ - 1)) return Step::kLost;
    step = in_heap.UnwindChunk(sink);
    if (step != Step::kEnd) break;
  }
  return step;
}

// Frames in a chunk are as on a stack, except that each pointer to another place in the chunk is
// a distance in words.
JavaWalker::Step JavaWalker::UnwindChunk(FrameSink& sink) const {
  const auto relative = [](Address base, Address slot) { return base + Load(slot) * kWord; };
  for (Address sp = stack_limit_; sp + 2 * kWord < stack_base_;) {
    const Address link = sp - 2 * kWord;
    MachineFrame frame{Load(sp - kWord), sp, relative(link, link)};
    if (IsInInterpreter(frame.pc)) {
      if (!HoldsInterpretedFrame(frame)) return Step::kLost;
      if (!AddInterpreted(frame, 0, sink)) return Step::kCut;
      if (relative(frame.fp, frame.fp - kLocalsSlot) + kWord >= stack_base_) break;
      sp = frame.fp + 2 * kWord;
      frame = {Load(sp - kWord), relative(frame.fp, frame.fp - kSenderSpSlot), 0};
      if (IsInInterpreter(frame.pc)) continue;
    }
    // A compiled caller of an interpreted method has its stack pointer above the return address.
    const CodeBlob blob = CodeBlob::Containing(frame.pc);
    if (!blob || !blob.is_compiled_method() || frame.sp < sp) return Step::kLost;
    if (const Step step = AddCompiled(blob, frame, &sink); step != Step::kMoved) return step;
    if (blob.frame_bytes() == 0) return Step::kLost;
    sp = frame.sp + blob.frame_bytes();
  }
  return Step::kEnd;
}

JavaWalker::Step JavaWalker::Pop(MachineFrame& frame, size_t frame_bytes) const {
  const Address sp = frame.sp + frame_bytes;
  if (frame_bytes == 0 || !InStack(sp)) return Step::kLost;
  frame = {Load(sp - kWord), sp, Load(sp - 2 * kWord)};
  return Step::kMoved;
}

JavaWalker::Step JavaWalker::AddCompiled(const CodeBlob& blob, const MachineFrame& frame,
                                         FrameSink* sink) const {
  const bool is_deoptimized =
      frame.pc >= blob.stubs_begin() && InStack(blob.OriginalPcSlot(frame.sp));
  const Address pc = is_deoptimized ? Load(blob.OriginalPcSlot(frame.sp)) : frame.pc;
  if (sink != nullptr && blob.Contains(pc) && sink->Recall(blob.CallId(pc))) return Step::kMoved;
  if (const int scope = blob.ScopeOfCall(pc); scope != kNoScope) {
    const Step step = AddScopes(blob, scope, sink);
    if (sink != nullptr && blob.Contains(pc) && step == Step::kMoved) sink->Remember();
    return step;
  }
  // A call of a stub, or of a function that cannot stop at a safepoint, has no scope of its own.
  if (!blob.Contains(pc) || !blob.HasBuiltFrameAt(pc) || !FollowsCall(pc)) return Step::kLost;
  return AddNear(blob, pc, sink);
}

JavaWalker::Step JavaWalker::AddNear(const CodeBlob& blob, Address pc, FrameSink* sink) {
  const bool is_built = blob.HasBuiltFrameAt(pc);
  const int scope = is_built && blob.is_compiled_method() ? blob.ScopeNear(pc) : kNoScope;
  if (scope != kNoScope) return AddScopes(blob, scope, sink);
  const VmMethod method(blob.method());
  if (!method.IsPlausible()) return Step::kLost;
  const FrameKind kind = method.is_native() ? FrameKind::kNative : FrameKind::kCompiled;
  const int index = is_built || method.is_native() ? -1 : 0;
  return sink == nullptr || sink->Add(method, index, kind) ? Step::kMoved : Step::kCut;
}

JavaWalker::Step JavaWalker::AddScopes(const CodeBlob& blob, int scope, FrameSink* sink) {
  if (scope == kNoScope) return Step::kLost;
  while (sink != nullptr && scope != kNoScope) {
    const Scope read = blob.ReadScope(scope);
    const VmMethod method(read.method);
    // Callers are written first.
    if (read.caller >= scope || !method.IsPlausible()) return Step::kLost;
    const FrameKind kind = read.caller == kNoScope ? FrameKind::kCompiled : FrameKind::kInlined;
    if (!sink->Add(method, read.bytecode_index, kind)) return Step::kCut;
    scope = read.caller;
  }
  return Step::kMoved;
}

bool JavaWalker::Accept(const MachineFrame& guess, MachineFrame& frame) const {
  if (!InStack(guess.sp) || !IsInCodeCache(guess.pc)) return false;
  MachineFrame trial = guess;
  Step step = Step::kMoved;
  const bool readable = Guarded([&] {
    for (int count = 0; count < frames_to_check_ && step == Step::kMoved; ++count) {
      step = Unwind(trial, nullptr);
    }
  });
  if (!readable || step == Step::kLost) return false;
  frame = guess;
  return true;
}

// The caller's rbp is either saved under the return address or still in the register.
bool JavaWalker::TryReturnSlot(Address slot, MachineFrame& frame) const {
  if (!InStack(slot)) return false;
  const Address pc = Load(slot);
  return (slot > frame.sp && Accept({pc, slot + kWord, Load(slot - kWord)}, frame)) ||
         Accept({pc, slot + kWord, frame.fp}, frame);
}

bool JavaWalker::TrySearch(MachineFrame& frame) {
  constexpr Address kReach = 128 * kWord;
  // Unused parts of a frame still hold the frames of earlier calls, which look like a valid chain
  // for a few steps.
  frames_to_check_ = 32;
  for (Address slot = frame.sp; slot < frame.sp + kReach; slot += kWord) {
    if (TryReturnSlot(slot, frame)) return true;
  }
  return false;
}

// On the way into an interpreted method, r13 is the caller's stack pointer. The return address
// moves between the stack and rax while room is made for the locals.
bool JavaWalker::TryMethodEntry(const ucontext_t& context, MachineFrame& frame) const {
  const Address sender_sp = Register(context, REG_R13);
  if (!InStack(sender_sp)) return false;
  const bool has_set_rbp = InStack(frame.fp) && frame.fp < sender_sp;
  if (has_set_rbp) return Accept({Load(frame.fp + kWord), sender_sp, Load(frame.fp)}, frame);
  return Accept({Load(frame.sp), sender_sp, frame.fp}, frame) ||
         Accept({Register(context, REG_RAX), sender_sp, frame.fp}, frame) ||
         Accept({Load(frame.sp + kWord), sender_sp, frame.fp}, frame);
}

JavaWalker::Step JavaWalker::LeaveInterpreter(const ucontext_t& context, MachineFrame& frame) {
  const Address r13 = Register(context, REG_R13);
  const Address rbx = Register(context, REG_RBX);
  // On the way out, r13 is the return address and rbx the caller's stack pointer.
  if (TryMethodEntry(context, frame) || Accept({r13, rbx, frame.fp}, frame)) return Step::kMoved;
  if (HoldsInterpretedFrame(frame)) return UnwindInterpreted(frame, r13, &sink_);
  const bool half_built =
      InStack(frame.fp) && frame.fp > frame.sp &&
      Accept({Load(frame.fp + kWord), Load(frame.fp - kSenderSpSlot), Load(frame.fp)}, frame);
  return half_built || TrySearch(frame) ? Step::kMoved : Step::kLost;
}

JavaWalker::Step JavaWalker::LeaveCompiled(const CodeBlob& blob, MachineFrame& frame) {
  const Address pc = frame.pc;
  const Address whole_frame = frame.sp + blob.frame_bytes() - kWord;
  const bool found = TryReturnSlot(frame.sp + ReturnSlotDistance(blob, pc), frame) ||
                     TryReturnSlot(whole_frame, frame) || TrySearch(frame);
  // The method's stubs run for its own calls, so it is already there as the caller.
  if (found && pc >= blob.stubs_begin() && blob.Contains(frame.pc)) return Step::kMoved;
  const Step step = AddNear(blob, pc, &sink_);
  return found ? step : Step::kLost;
}

bool JavaWalker::LeaveStub(const ucontext_t& context, const CodeBlob& blob, MachineFrame& frame) {
  const bool has_fixed_frame = blob.frame_bytes() != 0 && blob.HasBuiltFrameAt(frame.pc);
  if (has_fixed_frame && TryReturnSlot(frame.sp + blob.frame_bytes() - kWord, frame)) return true;
  if (TryReturnSlot(frame.sp, frame)) return true;
  return (blob.is_adapter() && TryMethodEntry(context, frame)) || LeaveNative(frame);
}

// An adapter that has the VM patch its caller saves all registers first, which puts that caller
// beyond the reach of a search.
bool JavaWalker::LeaveAdapter(MachineFrame& frame) {
  constexpr Address kVectorRegisters = 2688;
  const CodeBlob blob = CodeBlob::Containing(frame.pc);
  MachineFrame above{frame.pc, frame.sp + kVectorRegisters, frame.fp};
  if (!blob || !blob.is_adapter() || vm.version == 8 || !TrySearch(above)) return false;
  frame = above;
  return true;
}

// Java code calls stubs and small functions of the VM without leaving an anchor. Most keep a chain
// of rbp, but one that does not may leave that of an interpreted frame far below in the register.
bool JavaWalker::LeaveNative(MachineFrame& frame) {
  if (TryReturnSlot(frame.sp, frame)) return true;
  for (Address link = frame.fp, below = 0; InStack(link) && link > below;
       below = link, link = Load(link)) {
    if (!IsInCodeCache(Load(link + kWord))) continue;
    bool interpreted = false;
    Guarded([&] { interpreted = HoldsInterpretedFrame({0, frame.sp, link}); });
    if (!interpreted && TryReturnSlot(link + kWord, frame)) return true;
    break;
  }
  return TrySearch(frame);
}

}  // namespace tailfin::jvm
