// A prologue can make other objects, branch to one of several delegations and keep `this` in
// locals, so the copies of `this` are followed along every path. Stack map frames cannot tell that:
// old classes have none, and HotSpot discards those of classes that it does not verify.
#include "agent/jvm/instrument/classfile/constructor.hpp"

#include <algorithm>
#include <bitset>

namespace tailfin::classfile {
namespace {

constexpr Problem kIrregular = "its code before super(...) or this(...) cannot be followed";

// Which slots hold the uninitialized `this`.
class Slots {
 public:
  bool Step(const ConstantPool& pool, const Instruction& instruction);
  void EnterHandler() {
    depth_ = 0;
    Push(false);
  }
  bool has_delegated() const { return has_delegated_; }

 private:
  using Flags = std::bitset<512>;

  void Set(Flags& flags, size_t slot, bool is_this) {
    if (slot < flags.size()) flags[slot] = is_this;
    is_lost_ |= is_this && slot >= flags.size();
  }
  static bool Get(const Flags& flags, size_t slot) { return slot < flags.size() && flags[slot]; }
  void Push(bool is_this) { Set(stack_, depth_++, is_this); }
  bool Pop() {
    is_lost_ |= depth_ == 0;
    if (depth_ == 0) return false;
    return Get(stack_, --depth_);
  }
  void Replace(int pops, int pushes) {
    while (pops-- > 0) Pop();
    while (pushes-- > 0) Push(false);
  }
  void Shuffle(Opcode opcode);
  void Store(int slots, size_t slot);
  void UseMember(Opcode opcode, const MemberReference& member);

  Flags locals_{1};
  Flags stack_;
  size_t depth_ = 0;
  bool has_delegated_ = false;
  bool is_lost_ = false;
};

bool Slots::Step(const ConstantPool& pool, const Instruction& instruction) {
  ByteReader operands(instruction.operands);
  const bool is_wide = instruction.opcode == kWide;
  const Opcode opcode = is_wide ? static_cast<Opcode>(operands.U1()) : instruction.opcode;
  const size_t slot = is_wide ? operands.U2() : operands.U1();
  const OpcodeShape shape = ShapeOf(opcode);
  if (opcode == kAload || (opcode >= kAload0 && opcode <= kAload3)) {
    Push(Get(locals_, opcode == kAload ? slot : opcode - kAload0));
  } else if (opcode >= kIstore && opcode <= kAstore3) {
    Store(shape.pops, opcode <= kAstore ? slot : (opcode - kIstore0) % 4);
  } else if (opcode >= kDup && opcode <= kSwap) {
    Shuffle(opcode);
  } else if (opcode >= kGetStatic && opcode <= kInvokeDynamic) {
    UseMember(opcode, pool.Member(instruction.constant()));
  } else if (opcode == kMultiANewArray) {
    Replace(static_cast<uint8_t>(instruction.operands.back()), 1);
  } else {
    Replace(shape.pops, shape.pushes);
  }
  // A handler's frame says that `this` is in its first local.
  return !is_lost_ && locals_[0] && opcode != kJsr && opcode != kJsrW;
}

// A dup copies the top slots to below all that it pops.
void Slots::Shuffle(Opcode opcode) {
  const OpcodeShape shape = ShapeOf(opcode);
  bool from_top[4] = {};
  for (int index = 0; index < shape.pops; ++index) from_top[index] = Pop();
  if (opcode == kSwap) std::swap(from_top[0], from_top[1]);
  for (int index = shape.pushes - shape.pops; index-- > 0;) Push(from_top[index]);
  for (int index = shape.pops; index-- > 0;) Push(from_top[index]);
}

void Slots::Store(int slots, size_t slot) {
  while (slots-- > 0) Set(locals_, slot + slots, Pop());
}

void Slots::UseMember(Opcode opcode, const MemberReference& member) {
  if (opcode <= kPutField) {
    const int value = SlotsOf(KindOf(member.descriptor));
    const int object = opcode >= kGetField ? 1 : 0;
    const bool is_get = opcode == kGetStatic || opcode == kGetField;
    return is_get ? Replace(object, value) : Replace(object + value, 0);
  }
  const std::optional<Signature> signature = Signature::Parse(member.descriptor);
  is_lost_ |= !signature;
  if (!signature) return;
  Replace(signature->ParameterSlots(), 0);
  const bool is_on_this = opcode != kInvokeStatic && opcode != kInvokeDynamic && Pop();
  has_delegated_ = is_on_this && opcode == kInvokeSpecial && member.name == "<init>";
  Replace(0, SlotsOf(KindOf(signature->result)));
}

bool HasUninitializedThis(const FrameTypes& locals) {
  return !locals.empty() && locals[0].tag == FrameType::kUninitializedThis;
}

}  // namespace

Problem FindPhases(const ConstantPool& pool, const Code& code, std::vector<Phase>& phases) {
  constexpr size_t kMostWork = 1 << 26;
  phases.assign(code.instructions.size(), Phase::kBody);
  if (!HasUninitializedThis(code.first_locals)) return "";
  if (code.handlers.size() * code.instructions.size() > kMostWork) return kIrregular;

  // In verified code, all paths to an instruction agree on the slots that it may use.
  std::vector<std::pair<uint32_t, Slots>> pending;
  const auto reach = [&](uint32_t index, const Slots& slots) {
    if (index == phases.size() || phases[index] != Phase::kBody) return;
    phases[index] = Phase::kPrologue;
    pending.emplace_back(index, slots);
  };
  for (reach(0, Slots()); !pending.empty();) {
    auto [index, slots] = pending.back();
    pending.pop_back();
    for (const Handler& handler : code.handlers) {
      if (index < handler.range.start || index >= handler.range.end) continue;
      Slots caught = slots;
      caught.EnterHandler();
      reach(handler.target, caught);
    }
    const Instruction& instruction = code.instructions[index];
    if (!slots.Step(pool, instruction)) return kIrregular;
    if (slots.has_delegated()) {
      phases[index] = Phase::kDelegation;
      continue;
    }
    for (const uint32_t target : instruction.targets) reach(target, slots);
    if (FallsThrough(instruction.opcode)) reach(index + 1, slots);
  }
  // Unreachable code is verified too, by its frames.
  const bool frames_agree = std::ranges::all_of(code.frames, [&](const Frame& frame) {
    return HasUninitializedThis(frame.locals) == (phases[frame.position] != Phase::kBody);
  });
  return frames_agree ? "" : kIrregular;
}

}  // namespace tailfin::classfile
