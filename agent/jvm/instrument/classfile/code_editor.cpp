#include "agent/jvm/instrument/classfile/code_editor.hpp"

#include <algorithm>
#include <utility>

namespace tailfin::classfile {
namespace {

std::string_view BytesAt(const std::map<uint32_t, Snippet>& snippets, uint32_t index) {
  const auto found = snippets.find(index);
  return found != snippets.end() ? found->second.bytes() : std::string_view();
}

}  // namespace

CodeEditor::CodeEditor(ClassFile& file, Method& method)
    : file_(file),
      method_(method),
      earlier_refusals_(file.pool().refusals()),
      problem_(DecodeCode(file, method, code_)),
      max_locals_(code_.max_locals),
      entry_(file.pool()) {}

uint32_t CodeEditor::AddLocal(std::string_view descriptor) {
  const FrameType type = FrameType::Of(descriptor, file_.pool());
  return added_locals_.emplace_back(AddedLocal{AddScratch(type.slots()), type}).slot;
}

uint32_t CodeEditor::AddScratch(uint32_t slots) {
  return std::exchange(max_locals_, max_locals_ + slots);
}

Snippet& CodeEditor::OnException(std::vector<Range> ranges, bool is_this_initialized) {
  added_handlers_.push_back({std::move(ranges), is_this_initialized, Snippet(file_.pool())});
  return added_handlers_.back().snippet;
}

Problem CodeEditor::Commit() {
  const uint32_t size = LayOut();
  const uint32_t max_stack = MaxStack();
  if (size > kMaxU2) return "its code would pass the JVM's limit of 65,535 bytes";
  if (max_stack > kMaxU2 || max_locals_ > kMaxU2) return "it has no room for more variables";
  std::string out;
  PutU2(out, max_stack);
  PutU2(out, max_locals_);
  PutU4(out, size);
  std::vector<Frame> frames;
  Problem problem = PutInstructions(out);
  if (problem.empty()) problem = PutHandlers(out);
  if (problem.empty() && file_.has_stack_maps()) problem = MoveFrames(frames);
  if (!problem.empty()) return problem;

  if (code_.debug_tables.size() == kMaxU2) return "it has too many attributes";
  PutU2(out, code_.debug_tables.size() + (frames.empty() ? 0 : 1));
  for (const DebugTable& table : code_.debug_tables) {
    PutAttribute(out, table.name, WriteDebugTable(table));
  }
  if (!frames.empty()) {
    PutAttribute(out, file_.pool().AddUtf8("StackMapTable"),
                 WriteStackMap(frames, code_.first_locals));
  }
  if (file_.pool().refusals() != earlier_refusals_) return "its class has no room for constants";
  method_.new_code = std::move(out);
  return "";
}

// One pass is enough, because no jump is widened.
uint32_t CodeEditor::LayOut() {
  landings_.clear();
  opcodes_.clear();
  uint32_t offset = entry_.bytes().size();
  for (const Instruction& instruction : code_.instructions) {
    const uint32_t index = landings_.size();
    landings_.push_back(offset);
    offset += BytesAt(before_, index).size();
    opcodes_.push_back(offset);
    if (IsSwitch(instruction.opcode)) offset += SwitchPadding(offset);
    offset += 1 + instruction.operands.size() + BytesAt(after_, index).size();
  }
  landings_.push_back(offset);
  for (AddedHandler& handler : added_handlers_) {
    handler.offset = offset;
    offset += handler.snippet.bytes().size() + 1;
  }
  return offset;
}

uint32_t CodeEditor::MaxStack() const {
  int before = 0;
  int after = 0;
  for (const auto& [index, snippet] : before_) before = std::max(before, snippet.max_stack());
  for (const auto& [index, snippet] : after_) after = std::max(after, snippet.max_stack());
  int most = std::max(entry_.max_stack(), code_.max_stack + std::max(before, after));
  for (const AddedHandler& handler : added_handlers_) {
    most = std::max(most, 1 + handler.snippet.max_stack());
  }
  return most;
}

Problem CodeEditor::PutInstructions(std::string& out) const {
  out += entry_.bytes();
  for (uint32_t index = 0; index < code_.instructions.size(); ++index) {
    out += BytesAt(before_, index);
    if (!PutInstruction(out, index)) return "a jump would pass the JVM's limit of 32,767 bytes";
    out += BytesAt(after_, index);
  }
  for (const AddedHandler& handler : added_handlers_) {
    PutU1(out.append(handler.snippet.bytes()), kAthrow);
  }
  return "";
}

bool CodeEditor::PutInstruction(std::string& out, uint32_t index) const {
  const Instruction& instruction = code_.instructions[index];
  const auto distance = [&](size_t target) {
    return static_cast<int32_t>(landings_[instruction.targets[target]] - opcodes_[index]);
  };
  PutU1(out, instruction.opcode);
  if (IsShortJump(instruction.opcode)) {
    PutU2(out, distance(0));
    return std::in_range<int16_t>(distance(0));
  }
  if (IsWideJump(instruction.opcode)) {
    PutU4(out, distance(0));
  } else if (IsSwitch(instruction.opcode)) {
    const bool has_keys = instruction.opcode == kLookupSwitch;
    ByteReader old(instruction.operands);
    out.append(SwitchPadding(opcodes_[index]), '\0');
    for (size_t target = 0; target < instruction.targets.size(); ++target) {
      if (has_keys && target != 0) out += old.Take(4);
      old.U4();
      PutU4(out, distance(target));
      if (target == 0) out += old.Take(has_keys ? 4 : 8);  // The count, or the bounds.
    }
  } else {
    out += instruction.operands;
  }
  return true;
}

// The JVM takes the first handler that fits, so the method's own come first.
Problem CodeEditor::PutHandlers(std::string& out) const {
  std::string table;
  size_t count = 0;
  const auto put = [&](Range range, uint32_t offset, uint16_t catch_type) {
    PutU2(table, landings_[range.start]);
    PutU2(table, landings_[range.end]);
    PutU2(table, offset);
    PutU2(table, catch_type);
    ++count;
  };
  for (const Handler& own : code_.handlers) put(own.range, landings_[own.target], own.catch_type);
  for (const AddedHandler& added : added_handlers_) {
    for (const Range range : added.ranges) put(range, added.offset, 0);
  }
  PutU2(out, count);
  out += table;
  return count <= kMaxU2 ? "" : "it has no room for more exception handlers";
}

// The entry snippet belongs to the first line, and the parameters are live in it.
std::string CodeEditor::WriteDebugTable(const DebugTable& table) const {
  const auto offset = [&](uint32_t index) { return index == 0 ? 0 : landings_[index]; };
  std::string out;
  PutU2(out, table.rows.size());
  for (const auto& [range, rest] : table.rows) {
    PutU2(out, offset(range.start));
    if (table.has_ends) PutU2(out, offset(range.end) - offset(range.start));
    out += rest;
  }
  return out;
}

Problem CodeEditor::MoveFrames(std::vector<Frame>& frames) {
  if (!added_locals_.empty() && code_.frames.size() * max_locals_ > kMaxFrameTypes) {
    return kTooManyFrames;
  }
  frames = code_.frames;
  for (Frame& frame : frames) {
    frame.position = landings_[frame.position];
    for (FrameTypes* types : {&frame.locals, &frame.stack}) {
      for (FrameType& type : *types) {
        if (type.tag == FrameType::kUninitialized) type.operand = opcodes_[type.operand];
      }
    }
  }
  for (const AddedHandler& handler : added_handlers_) {
    Frame& frame = frames.emplace_back(
        Frame{handler.offset, {}, {FrameType::Of("Ljava/lang/Throwable;", file_.pool())}});
    if (!handler.is_this_initialized) frame.locals.push_back({FrameType::kUninitializedThis});
  }
  for (Frame& frame : frames) {
    if (!AppendAddedLocals(frame.locals)) return "its stack map has more variables than it has";
  }
  return "";
}

bool CodeEditor::AppendAddedLocals(FrameTypes& locals) const {
  uint32_t slots = 0;
  for (const FrameType& type : locals) slots += type.slots();
  if (slots > code_.max_locals) return false;
  for (const AddedLocal& added : added_locals_) {
    locals.resize(locals.size() + added.slot - slots);
    locals.push_back(added.type);
    slots = added.slot + added.type.slots();
  }
  return true;
}

}  // namespace tailfin::classfile
