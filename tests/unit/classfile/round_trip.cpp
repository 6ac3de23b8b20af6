#include "tests/unit/classfile/round_trip.hpp"

#include <algorithm>
#include <random>

#include "agent/jvm/instrument/classfile/code_editor.hpp"

namespace tailfin::testing {
namespace {

using namespace classfile;

// The new index of each old instruction: of the first one inserted before it, and its own.
struct Moves {
  std::vector<uint32_t> landing;
  std::vector<uint32_t> own;
};

Moves InsertNops(CodeEditor& editor, std::minstd_rand& random) {
  uint32_t next = 0;
  const auto insert = [&](const auto& snippet) {
    if (random() % 3 != 0) return;
    for (uint32_t count = random() % 5; count > 0; --count, ++next) snippet().Add(kNop);
  };
  Moves moves;
  insert([&]() -> Snippet& { return editor.AtEntry(); });
  for (uint32_t index = 0; index < editor.code().instructions.size(); ++index) {
    moves.landing.push_back(next);
    insert([&]() -> Snippet& { return editor.Before(index); });
    moves.own.push_back(next++);
    insert([&]() -> Snippet& { return editor.After(index); });
  }
  moves.landing.push_back(next);
  return moves;
}

// The operands that are no distances.
std::string FixedOperands(const Instruction& instruction) {
  if (instruction.targets.empty()) return std::string(instruction.operands);
  if (instruction.opcode == kTableSwitch) return std::string(instruction.operands.substr(4, 8));
  std::string keys;
  for (size_t target = 1; target < instruction.targets.size(); ++target) {
    keys += instruction.operands.substr(8 * target, 4);
  }
  return keys;
}

bool SameInstructions(const Code& old, const Code& edited, const Moves& moves) {
  if (edited.instructions.size() != moves.landing.back()) return false;
  for (size_t index = 0; index < old.instructions.size(); ++index) {
    Instruction expected = old.instructions[index];
    for (uint32_t& target : expected.targets) target = moves.landing[target];
    const Instruction& found = edited.instructions[moves.own[index]];
    if (found.opcode != expected.opcode || found.targets != expected.targets ||
        FixedOperands(found) != FixedOperands(expected)) {
      return false;
    }
  }
  return true;
}

bool SameHandlers(const Code& old, const Code& edited, const Moves& moves) {
  std::vector<Handler> expected = old.handlers;
  for (auto& [range, target, catch_type] : expected) {
    range = {moves.landing[range.start], moves.landing[range.end]};
    target = moves.landing[target];
  }
  return edited.handlers == expected;
}

bool SameFrames(const Code& old, const Code& edited, const Moves& moves) {
  std::vector<Frame> expected = old.frames;
  for (Frame& frame : expected) {
    frame.position = moves.landing[frame.position];
    for (FrameTypes* types : {&frame.locals, &frame.stack}) {
      for (FrameType& type : *types) {
        if (type.tag == FrameType::kUninitialized) type.operand = moves.own[type.operand];
      }
    }
  }
  return edited.frames == expected;
}

bool SameDebugTables(const Code& old, const Code& edited, const Moves& moves) {
  const auto moved = [&](uint32_t index) { return index == 0 ? 0 : moves.landing[index]; };
  const auto same_row = [&](const DebugTable::Row& before, const DebugTable::Row& after) {
    return after.rest == before.rest &&
           after.range == Range{moved(before.range.start), moved(before.range.end)};
  };
  return std::ranges::equal(
      old.debug_tables, edited.debug_tables, [&](const auto& before, const auto& after) {
        return after.name == before.name && std::ranges::equal(before.rows, after.rows, same_row);
      });
}

std::string Compare(const Code& old, ClassFile& file, const Method& method, const Moves& moves) {
  Code edited;
  if (const Problem problem = DecodeCode(file, method, edited); !problem.empty()) {
    return std::string(problem);
  }
  if (!SameInstructions(old, edited, moves)) return "instructions differ";
  if (!SameHandlers(old, edited, moves)) return "handlers differ";
  if (file.has_stack_maps() && !SameFrames(old, edited, moves)) return "frames differ";
  if (!SameDebugTables(old, edited, moves)) return "debug tables differ";
  return "";
}

}  // namespace

RoundTrip EditAndCompare(std::string_view class_bytes, uint32_t seed) {
  std::optional<ClassFile> file = ClassFile::Parse(class_bytes);
  if (!file) return {};
  if (file->Write() != class_bytes) return {0, "an untouched class has changed"};

  struct Edit {
    size_t method;
    Code old;
    Moves moves;
  };
  std::vector<Edit> edits;
  std::minstd_rand random(seed);
  for (size_t index = 0; index < file->methods().size(); ++index) {
    CodeEditor editor(*file, file->methods()[index]);
    if (!editor.problem().empty()) continue;
    Moves moves = InsertNops(editor, random);
    if (editor.Commit().empty()) edits.push_back({index, editor.code(), std::move(moves)});
  }

  const std::string written = file->Write();
  std::optional<ClassFile> reread = ClassFile::Parse(written);
  if (!reread) return {0, "the edited class does not parse"};
  for (const auto& [index, old, moves] : edits) {
    const Method& method = reread->methods()[index];
    if (const std::string what = Compare(old, *reread, method, moves); !what.empty()) {
      return {0, std::string(method.name).append(": ").append(what)};
    }
  }
  return {static_cast<int>(edits.size()), ""};
}

}  // namespace tailfin::testing
