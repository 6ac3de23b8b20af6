#pragma once

#include <string>

#include "agent/jvm/instrument/classfile/constant_pool.hpp"
#include "agent/jvm/instrument/classfile/descriptor.hpp"
#include "agent/jvm/instrument/classfile/opcodes.hpp"

namespace tailfin::classfile {

// Instructions to insert. They have no jumps, so they need no frames and fit at any offset.
class Snippet {
 public:
  explicit Snippet(ConstantPool& pool) : pool_(&pool) {}

  // An instruction without operands.
  Snippet& Add(Opcode opcode);
  Snippet& Push(int32_t number);
  Snippet& Load(Kind kind, uint32_t slot) { return Access(kIload, kIload0, kind, slot); }
  Snippet& Store(Kind kind, uint32_t slot) { return Access(kIstore, kIstore0, kind, slot); }
  Snippet& Duplicate(Kind kind) { return Add(SlotsOf(kind) == 2 ? kDup2 : kDup); }
  Snippet& CallStatic(const MemberReference& method);
  Snippet& CallVirtual(const MemberReference& method);

  const std::string& bytes() const { return bytes_; }
  // The most that it puts on the operand stack, above what was there.
  int max_stack() const { return max_depth_; }

 private:
  Snippet& Access(Opcode general, Opcode brief, Kind kind, uint32_t slot);
  Snippet& Call(Opcode opcode, const MemberReference& method);
  void Grow(int slots);

  ConstantPool* pool_;
  std::string bytes_;
  int depth_ = 0;
  int max_depth_ = 0;
};

}  // namespace tailfin::classfile
