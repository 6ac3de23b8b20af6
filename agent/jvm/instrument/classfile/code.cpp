#include "agent/jvm/instrument/classfile/code.hpp"

namespace tailfin::classfile {
namespace {

constexpr Problem kMalformed = "its code is malformed";

// Leaves the targets as byte offsets.
Instruction ReadInstruction(ByteReader& reader, uint32_t offset) {
  Instruction instruction{static_cast<Opcode>(reader.U1()), offset, {}, {}};
  const Opcode opcode = instruction.opcode;
  if (IsSwitch(opcode)) reader.Take(SwitchPadding(offset));
  const std::string_view operands = reader.rest();
  const auto add_target = [&](uint32_t distance) {
    instruction.targets.push_back(offset + distance);
  };
  if (opcode > kJsrW) {
    reader.Fail();
  } else if (IsShortJump(opcode)) {
    add_target(static_cast<int16_t>(reader.U2()));
  } else if (IsWideJump(opcode)) {
    add_target(reader.U4());
  } else if (IsSwitch(opcode)) {
    add_target(reader.U4());
    int64_t cases = static_cast<int32_t>(reader.U4());
    if (opcode == kTableSwitch) cases = static_cast<int32_t>(reader.U4()) - cases + 1;
    if (cases < 0) reader.Fail();
    for (; cases > 0 && reader.ok(); --cases) {
      if (opcode == kLookupSwitch) reader.U4();
      add_target(reader.U4());
    }
  } else if (opcode == kWide) {
    const uint8_t widened = reader.U1();
    const bool has_slot = (widened >= kIload && widened <= kAload) ||
                          (widened >= kIstore && widened <= kAstore) || widened == kRet;
    if (!has_slot && widened != kIinc) reader.Fail();
    reader.Take(has_slot ? 2 : 4);
  } else {
    reader.Take(ShapeOf(opcode).size - 1);
  }
  instruction.operands = reader.Since(operands);
  return instruction;
}

class Decoder {
 public:
  Decoder(const ConstantPool& pool, Code& code) : pool_(pool), code_(code) {}

  Problem Decode(ByteReader reader) {
    code_.max_stack = reader.U2();
    code_.max_locals = reader.U2();
    if (!ReadInstructions(reader.Take(reader.U4()))) return kMalformed;
    for (int count = reader.U2(); count > 0 && reader.ok(); --count) {
      const Range range{Index(reader.U2()), IndexOrEnd(reader.U2())};
      code_.handlers.push_back({range, Index(reader.U2()), reader.U2()});
    }
    for (int count = reader.U2(); count > 0 && reader.ok(); --count) {
      const uint16_t name = reader.U2();
      const Problem problem = ReadAttribute(name, reader.Take(reader.U4()));
      if (!problem.empty()) return problem;
    }
    return reader.IsDone() && !has_stray_offset_ ? "" : kMalformed;
  }

 private:
  bool ReadInstructions(std::string_view bytes) {
    if (bytes.empty() || bytes.size() > kMaxU2) return false;
    ByteReader reader(bytes);
    while (!reader.rest().empty()) {
      code_.instructions.push_back(ReadInstruction(reader, indexes_.size()));
      indexes_.resize(reader.Since(bytes).size(), code_.instructions.size() - 1);
    }
    indexes_.push_back(code_.instructions.size());
    for (Instruction& instruction : code_.instructions) {
      for (uint32_t& target : instruction.targets) target = Index(target);
    }
    return reader.ok();
  }

  Problem ReadAttribute(uint16_t name, std::string_view body) {
    const std::string_view text = pool_.Utf8(name);
    if (text == "StackMapTable") return ReadFrames(body);
    const bool has_ends = text == "LocalVariableTable" || text == "LocalVariableTypeTable";
    if (!has_ends && text != "LineNumberTable") return "";
    DebugTable& table = code_.debug_tables.emplace_back(DebugTable{name, has_ends, {}});
    ByteReader reader(body);
    for (int count = reader.U2(); count > 0 && reader.ok(); --count) {
      const uint32_t start = reader.U2();
      const uint32_t end = has_ends ? start + reader.U2() : start;
      if (end >= indexes_.size()) return kMalformed;
      // The JVM lets a line begin inside an instruction.
      table.rows.push_back({{indexes_[start], indexes_[end]}, reader.Take(has_ends ? 6 : 2)});
    }
    return reader.IsDone() ? "" : kMalformed;
  }

  Problem ReadFrames(std::string_view table) {
    if (!code_.frames.empty()) return kMalformed;
    const Problem problem = ReadStackMap(table, code_.first_locals, code_.frames);
    for (Frame& frame : code_.frames) {
      frame.position = Index(frame.position);
      for (FrameTypes* types : {&frame.locals, &frame.stack}) {
        for (FrameType& type : *types) {
          if (type.tag == FrameType::kUninitialized) type.operand = Index(type.operand);
        }
      }
    }
    return problem;
  }

  uint32_t end_offset() const { return indexes_.size() - 1; }

  uint32_t Index(uint32_t offset) {
    if (offset < end_offset() && code_.instructions[indexes_[offset]].offset == offset) {
      return indexes_[offset];
    }
    has_stray_offset_ = true;
    return 0;
  }
  uint32_t IndexOrEnd(uint32_t offset) {
    return offset == end_offset() ? indexes_.back() : Index(offset);
  }

  const ConstantPool& pool_;
  Code& code_;
  std::vector<uint32_t> indexes_;  // Of the instruction that each byte belongs to.
  bool has_stray_offset_ = false;
};

}  // namespace

Problem DecodeCode(ClassFile& file, const Method& method, Code& code) {
  if (method.code.empty()) return method.Has(Method::kNative) ? "it is native" : "it is abstract";
  std::optional<Signature> signature = Signature::Parse(method.descriptor);
  if (!signature) return "its descriptor is malformed";
  code.signature = std::move(*signature);
  code.first_locals = FirstLocals(file, method, code.signature);
  return Decoder(file.pool(), code).Decode(ByteReader(method.code));
}

}  // namespace tailfin::classfile
