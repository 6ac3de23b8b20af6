// HotSpot's frames on x86-64, and the ways out of one that is half built or half gone.
#pragma once

#include <array>

#include "common/walk/hotspot/walker.hpp"

namespace tailfin::hotspot {

using namespace std::string_view_literals;

// Below rbp.
inline constexpr Address kSenderSpSlot = 1 * kWord;
inline constexpr Address kMethodSlot = 3 * kWord;
inline constexpr Address kCallWrapperSlot = 6 * kWord;  // Of the frame by which C++ calls Java.
Address LocalsSlot(auto /*vm*/) { return 7 * kWord; }
Address BytecodeSlot(auto vm) { return (vm->version > 8 ? 8 : 7) * kWord; }

Address SenderSpOf(auto vm, Address fp) { return Load(vm, fp - kSenderSpSlot); }

Address ReturnAt(auto vm, Address slot) { return Load(vm, slot); }

// How far compiled code has lowered its stack pointer for the call that returns to `pc`.
Address PushedForLeafCall(auto /*vm*/, Address /*pc*/) { return 0; }

template <class Vm>
bool CodeIs(Vm vm, Address pc, std::string_view bytes) {
  return vm.Bytes(pc, bytes.size()) == bytes;
}

inline constexpr auto kPushRbp = "\x55"sv;
inline constexpr auto kPopRbp = "\x5d"sv;
inline constexpr auto kReturn = "\xc3"sv;
inline constexpr auto kTouchStack = "\x89\x84\x24"sv;
inline constexpr auto kSubtractFromRsp = "\x48\x81\xec"sv;

template <class Vm>
bool FollowsCall(Vm vm, Address pc) {
  constexpr auto kCallRelative = "\xe8"sv;
  constexpr auto kCallR10 = "\x41\xff\xd2"sv;
  constexpr auto kCallRax = "\xff\xd0"sv;
  return CodeIs(vm, pc - 5, kCallRelative) || CodeIs(vm, pc - 3, kCallR10) ||
         CodeIs(vm, pc - 2, kCallRax);
}

// Whether only a safepoint poll lies between `pc` and the return.
template <class Vm>
bool IsAboutToReturn(Vm vm, Address pc) {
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
    if (CodeIs(vm, pc, poll.start)) pc += poll.size;
  }
  return CodeIs(vm, pc, kReturn);
}

// How far above rsp the return address is, in a compiled method.
template <class Vm>
Address ReturnSlotDistance(Vm vm, const CodeBlob<Vm>& blob, Address pc) {
  if (!blob.HasBuiltFrameAt(pc)) {
    if (pc <= blob.verified_entry() || CodeIs(vm, pc, kPushRbp) || CodeIs(vm, pc, kTouchStack))
      return 0;
    if (CodeIs(vm, pc - 1, kPushRbp)) return kWord;
    if (CodeIs(vm, pc, kSubtractFromRsp)) return 0;
  }
  if (pc >= blob.stubs_begin() || IsAboutToReturn(vm, pc)) return 0;
  if (CodeIs(vm, pc, kPopRbp)) return kWord;
  return blob.frame_bytes() - kWord;
}

// On the way into an interpreted method, r13 is the caller's stack pointer. The return address
// moves between the stack and rax while room is made for the locals.
template <class Vm>
bool JavaWalker<Vm>::TryMethodEntry(const Interruption& context, MachineFrame& frame) const {
  const Address sender_sp = context.registers.r13;
  if (!InStack(sender_sp)) return false;
  const bool has_set_rbp = InStack(frame.fp) && frame.fp < sender_sp;
  if (has_set_rbp)
    return Accept({Load(vm_, frame.fp + kWord), sender_sp, Load(vm_, frame.fp)}, frame);
  return Accept({Load(vm_, frame.sp), sender_sp, frame.fp}, frame) ||
         Accept({context.registers.rax, sender_sp, frame.fp}, frame) ||
         Accept({Load(vm_, frame.sp + kWord), sender_sp, frame.fp}, frame);
}

template <class Vm>
auto JavaWalker<Vm>::LeaveInterpreter(const Interruption& context, MachineFrame& frame) -> Step {
  const Address r13 = context.registers.r13;
  const Address rbx = context.registers.rbx;
  // On the way out, r13 is the return address and rbx the caller's stack pointer.
  if (TryMethodEntry(context, frame) || Accept({r13, rbx, frame.fp}, frame)) return Step::kMoved;
  if (HoldsInterpretedFrame(frame)) return UnwindInterpreted(frame, r13, &sink_);
  const bool half_built = InStack(frame.fp) && frame.fp > frame.sp &&
                          Accept({Load(vm_, frame.fp + kWord), Load(vm_, frame.fp - kSenderSpSlot),
                                  Load(vm_, frame.fp)},
                                 frame);
  return half_built || TrySearch(frame) ? Step::kMoved : Step::kLost;
}

template <class Vm>
auto JavaWalker<Vm>::LeaveCompiled(const Interruption& /*context*/, const Blob& blob,
                                   MachineFrame& frame) -> Step {
  const Address pc = frame.pc;
  const Address whole_frame = frame.sp + blob.frame_bytes() - kWord;
  const bool found = TryReturnSlot(frame.sp + ReturnSlotDistance(vm_, blob, pc), frame) ||
                     TryReturnSlot(whole_frame, frame) || TrySearch(frame);
  // The method's stubs run for its own calls, so it is already there as the caller.
  if (found && pc >= blob.stubs_begin() && blob.Contains(frame.pc)) return Step::kMoved;
  const Step step = AddNear(blob, pc, &sink_);
  return found ? step : Step::kLost;
}

template <class Vm>
bool JavaWalker<Vm>::LeaveStub(const Interruption& context, const Blob& blob, MachineFrame& frame) {
  const bool has_fixed_frame = blob.frame_bytes() != 0 && blob.HasBuiltFrameAt(frame.pc);
  if (has_fixed_frame && TryReturnSlot(frame.sp + blob.frame_bytes() - kWord, frame)) return true;
  if (TryReturnSlot(frame.sp, frame)) return true;
  return (blob.is_adapter() && TryMethodEntry(context, frame)) || LeaveNative(frame);
}

// An adapter that has the VM patch its caller saves all registers first, which puts that caller
// beyond the reach of a search.
template <class Vm>
bool JavaWalker<Vm>::LeaveAdapter(MachineFrame& frame) {
  constexpr Address kVectorRegisters = 2688;
  const Blob blob = Blob::Containing(frame.pc, vm_);
  MachineFrame above{frame.pc, frame.sp + kVectorRegisters, frame.fp};
  if (!blob || !blob.is_adapter() || vm_->version == 8 || !TrySearch(above)) return false;
  frame = above;
  return true;
}

}  // namespace tailfin::hotspot
