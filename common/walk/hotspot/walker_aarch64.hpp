// HotSpot's frames on aarch64, and the ways out of one that is half built or half gone. While it
// is, the return address is in the link register. At other times that register is stale, and may
// lead to a frame that looks right, so the instructions around the pc decide.
#pragma once

#include <algorithm>
#include <optional>

#include "common/walk/hotspot/walker.hpp"
#include "common/walk/native/instructions_aarch64.hpp"

namespace tailfin::hotspot {

// Below the frame pointer.
inline constexpr Address kSenderSpSlot = 1 * kWord;
inline constexpr Address kMethodSlot = 3 * kWord;
inline constexpr Address kCallWrapperSlot = 8 * kWord;  // Of the frame by which C++ calls Java.
Address LocalsSlot(auto vm) { return (vm->version > 8 ? 8 : 6) * kWord; }
Address BytecodeSlot(auto vm) { return LocalsSlot(vm) + kWord; }

// An interpreted caller has lowered its stack pointer for all the operands that it may ever have,
// and the callee's frame begins in the part that is not in use.
Address SenderSpOf(auto vm, Address fp) {
  return std::max(Load(vm, fp - kSenderSpSlot), fp + 2 * kWord);
}

Address ReturnAt(auto vm, Address slot) { return walk::WithoutSignature(Load(vm, slot)); }

bool FollowsCall(auto vm, Address pc) { return aarch64_code::IsCall(Load<uint32_t>(vm, pc - 4)); }

// How far compiled code has lowered its stack pointer for the call that returns to `pc`.
Address PushedForLeafCall(auto vm, Address pc) {
  constexpr uint32_t kPopTwoWords = 0x910043ff;
  return IsInCodeCache(pc, vm) && Load<uint32_t>(vm, pc) == kPopTwoWords ? 2 * kWord : 0;
}

// Where the caller's stack pointer is, above ours, if the link register has the return address.
template <class Vm>
std::optional<Address> DistanceByLink(Vm vm, const CodeBlob<Vm>& blob, Address pc) {
  constexpr Address kLongestPrologue = 64 * 4, kLongestEpilogue = 10 * 4;
  if (pc <= blob.verified_entry() || pc >= blob.stubs_begin()) return 0;
  int64_t distance = 0;
  if (!blob.HasBuiltFrameAt(pc) && pc - blob.verified_entry() <= kLongestPrologue) {
    for (Address at = blob.verified_entry(); at < pc; at += 4) {
      const auto instruction = Load<uint32_t>(vm, at);
      if (aarch64_code::IsCall(instruction)) return std::nullopt;
      distance -= aarch64_code::MoveOfStack(instruction);
    }
    return distance;
  }
  // Only a safepoint poll lies between the loading of the link register and the return.
  for (Address at = pc; at < pc + kLongestEpilogue; at += 4) {
    const auto instruction = Load<uint32_t>(vm, at);
    if (instruction == aarch64_code::kReturn) return distance;
    const bool loads_record = (instruction & 0xfe407fff) == 0xa8407bfd;  // ldp x29, x30, [sp...]
    const bool leaves = aarch64_code::IsDirectJump(instruction) ||
                        aarch64_code::IsCall(instruction) ||
                        aarch64_code::IsRegisterJump(instruction);
    if (loads_record || leaves) break;
    distance += aarch64_code::MoveOfStack(instruction);
  }
  return std::nullopt;
}

// On the way into an interpreted method a register has the caller's stack pointer. It keeps that
// afterwards, but by then the frame pointer lies below it.
template <class Vm>
bool JavaWalker<Vm>::TryMethodEntry(const Interruption& context, MachineFrame& frame) const {
  const walk::InterpreterRegisters& registers = context.registers;
  const Address sender_sp = vm_->version >= 20 ? registers.x19 : registers.x13;
  return InStack(sender_sp) && !(InStack(frame.fp) && frame.fp < sender_sp) &&
         Accept({registers.lr, sender_sp, frame.fp}, frame);
}

template <class Vm>
auto JavaWalker<Vm>::LeaveInterpreter(const Interruption& context, MachineFrame& frame) -> Step {
  const Address link = context.registers.lr;
  const bool returns = Load<uint32_t>(vm_, frame.pc) == aarch64_code::kReturn;
  // With an interpreted caller, the frame pointer is right on the way in and on the way out.
  if (!IsInInterpreter(link, vm_) &&
      ((returns && Accept({link, frame.sp, frame.fp}, frame)) || TryMethodEntry(context, frame))) {
    return Step::kMoved;
  }
  if (HoldsInterpretedFrame(frame)) return UnwindInterpreted(frame, context.registers.x22, &sink_);
  return TrySearch(frame) ? Step::kMoved : Step::kLost;
}

template <class Vm>
auto JavaWalker<Vm>::LeaveCompiled(const Interruption& context, const Blob& blob,
                                   MachineFrame& frame) -> Step {
  const Address pc = frame.pc;
  const std::optional<Address> distance = DistanceByLink(vm_, blob, pc);
  const Address whole_frame = frame.sp + PushedForLeafCall(vm_, pc) + blob.frame_bytes() - kWord;
  const bool found =
      (distance && Accept({context.registers.lr, frame.sp + *distance, frame.fp}, frame)) ||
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
  const Address link = context.registers.lr;
  const bool has_record = InStack(frame.fp) && ReturnAt(vm_, frame.fp + kWord) == link;
  if (has_record && TryReturnSlot(frame.fp + kWord, frame)) return true;
  return Accept({link, frame.sp, frame.fp}, frame) ||
         (blob.is_adapter() && TryMethodEntry(context, frame)) || LeaveNative(frame);
}

// An adapter keeps a frame record while it has the VM patch its caller, so LeaveNative will do.
template <class Vm>
bool JavaWalker<Vm>::LeaveAdapter(MachineFrame& /*frame*/) {
  return false;
}

}  // namespace tailfin::hotspot
