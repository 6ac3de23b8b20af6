#include "agent/jvm/instrument/classfile/snippet.hpp"

#include <algorithm>
#include <utility>

namespace tailfin::classfile {

Snippet& Snippet::Add(Opcode opcode) {
  PutU1(bytes_, opcode);
  const OpcodeShape shape = ShapeOf(opcode);
  Grow(shape.pushes - shape.pops);
  return *this;
}

Snippet& Snippet::Push(int32_t number) {
  if (number >= -1 && number <= 5) return Add(static_cast<Opcode>(kIconst0 + number));
  if (std::in_range<int8_t>(number)) {
    PutU1(Add(kBipush).bytes_, number);
  } else if (std::in_range<int16_t>(number)) {
    PutU2(Add(kSipush).bytes_, number);
  } else {
    PutU2(Add(kLdcW).bytes_, pool_->AddInteger(number));
  }
  return *this;
}

Snippet& Snippet::Access(Opcode general, Opcode brief, Kind kind, uint32_t slot) {
  constexpr uint32_t kBriefSlots = 4;
  const auto type = static_cast<int>(kind);
  if (slot < kBriefSlots) return Add(static_cast<Opcode>(brief + type * kBriefSlots + slot));
  const bool is_wide = slot > UINT8_MAX;
  if (is_wide) Add(kWide);
  Add(static_cast<Opcode>(general + type));
  (is_wide ? PutU2 : PutU1)(bytes_, slot);
  return *this;
}

Snippet& Snippet::CallStatic(const MemberReference& method) { return Call(kInvokeStatic, method); }

Snippet& Snippet::CallVirtual(const MemberReference& method) {
  Grow(-1);  // The receiver.
  return Call(kInvokeVirtual, method);
}

Snippet& Snippet::Call(Opcode opcode, const MemberReference& method) {
  PutU2(Add(opcode).bytes_, pool_->AddMethod(method));
  if (const std::optional<Signature> signature = Signature::Parse(method.descriptor)) {
    Grow(SlotsOf(KindOf(signature->result)) - signature->ParameterSlots());
  }
  return *this;
}

void Snippet::Grow(int slots) {
  depth_ += slots;
  max_depth_ = std::max(max_depth_, depth_);
}

}  // namespace tailfin::classfile
