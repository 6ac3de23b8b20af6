// A method's Code attribute, taken apart. Whatever names a place in the code does so by the index
// of an instruction; the count of instructions stands for the end.
#pragma once

#include <string_view>
#include <vector>

#include "agent/jvm/instrument/classfile/class_file.hpp"
#include "agent/jvm/instrument/classfile/opcodes.hpp"
#include "agent/jvm/instrument/classfile/stack_map.hpp"

namespace tailfin::classfile {

struct Instruction {
  // The constant-pool index that a call, field access, cast or `new` has.
  uint16_t constant() const { return ByteReader(operands).U2(); }

  Opcode opcode = kNop;
  uint32_t offset = 0;            // Its bytecode index in the original.
  std::string_view operands;      // Of a switch, without the padding.
  std::vector<uint32_t> targets;  // Of a switch, the default first.
};

struct Range {
  bool operator==(const Range&) const = default;

  uint32_t start = 0;
  uint32_t end = 0;
};

struct Handler {
  bool operator==(const Handler&) const = default;

  Range range;
  uint32_t target = 0;
  uint16_t catch_type = 0;  // 0 catches everything.
};

// A table of line numbers or of local variables.
struct DebugTable {
  struct Row {
    Range range;            // A line has only a start.
    std::string_view rest;  // The line number, or the variable's name, type and slot.
  };

  uint16_t name = 0;
  bool has_ends = false;
  std::vector<Row> rows;
};

// Other attributes are left out. The JVM reads none, and the offsets in them would go stale.
struct Code {
  Signature signature;
  uint16_t max_stack = 0;
  uint16_t max_locals = 0;
  std::vector<Instruction> instructions;
  std::vector<Handler> handlers;
  std::vector<DebugTable> debug_tables;
  FrameTypes first_locals;
  std::vector<Frame> frames;
};

// It may add to the pool the classes of the parameters, which frames name.
Problem DecodeCode(ClassFile& file, const Method& method, Code& code);

// The bytes that align the operands of a switch at `offset`.
inline uint32_t SwitchPadding(uint32_t offset) { return 3 - offset % 4; }

}  // namespace tailfin::classfile
