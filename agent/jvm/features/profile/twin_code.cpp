#include "agent/jvm/features/profile/twin_code.hpp"

#include <algorithm>

namespace tailfin::jvm {
namespace {

using classfile::Code;
using classfile::Frame;
using classfile::FrameType;
using classfile::Instruction;
using classfile::Range;

constexpr std::string_view kDistance("\0\0", 2);  // The editor works it out.

// Where the instructions of one copy are, by their index in the original.
struct Copy {
  Range Of(Range range) const { return {starts[range.start], starts[range.end]}; }

  std::vector<uint32_t> starts;  // With the jump that is put before a head; and then the end.
  std::vector<uint32_t> own;
  std::vector<uint32_t> landings;  // Where a jump to it leads.
};

Copy Append(const Code& code, const std::vector<bool>& heads, const Copy* plain, Code& twin) {
  Copy copy;
  for (uint32_t index = 0; index < heads.size(); ++index) {
    copy.starts.push_back(twin.instructions.size());
    if (heads[index] && plain == nullptr) {
      twin.instructions.push_back({classfile::kIfne, 0, kDistance, {}});
    } else if (heads[index] && (index == 0 || FallsThrough(code.instructions[index - 1].opcode))) {
      twin.instructions.push_back({classfile::kGoto, 0, kDistance, {plain->starts[index]}});
    }
    copy.own.push_back(twin.instructions.size());
    copy.landings.push_back(heads[index] && plain != nullptr ? plain->starts[index]
                                                             : copy.starts[index]);
    twin.instructions.push_back(code.instructions[index]);
  }
  copy.starts.push_back(twin.instructions.size());

  for (const uint32_t index : copy.own) {
    for (uint32_t& target : twin.instructions[index].targets) target = copy.landings[target];
  }
  for (const auto& [range, target, type] : code.handlers) {
    twin.handlers.push_back({copy.Of(range), copy.landings[target], type});
  }
  for (Frame frame : code.frames) {
    frame.position = (plain == nullptr ? copy.starts : copy.own)[frame.position];
    for (classfile::FrameTypes* types : {&frame.locals, &frame.stack}) {
      for (FrameType& type : *types) {
        if (type.tag == FrameType::kUninitialized) type.operand = copy.own[type.operand];
      }
    }
    twin.frames.push_back(std::move(frame));
  }
  // What is live at the first instruction is live at the one that was put before the copy.
  --copy.starts[0];
  for (size_t table = 0; table < code.debug_tables.size(); ++table) {
    for (const auto& [range, rest] : code.debug_tables[table].rows) {
      twin.debug_tables[table].rows.push_back({copy.Of(range), rest});
    }
  }
  ++copy.starts[0];
  return copy;
}

bool IsUnderConstruction(const FrameType& type) { return type.tag == FrameType::kUninitialized; }

}  // namespace

bool CanHaveTwin(const Code& code, const std::vector<bool>& loop_heads) {
  const bool has_loop = std::ranges::count(loop_heads, true) != 0;
  const auto is_obstacle = [&](const Instruction& instruction) {
    return instruction.opcode == classfile::kJsr || instruction.opcode == classfile::kJsrW ||
           (instruction.opcode == classfile::kMonitorEnter && has_loop);
  };
  const auto constructs_across_loop = [&](const Frame& frame) {
    return loop_heads[frame.position] && (std::ranges::any_of(frame.locals, IsUnderConstruction) ||
                                          std::ranges::any_of(frame.stack, IsUnderConstruction));
  };
  return std::ranges::none_of(code.instructions, is_obstacle) &&
         std::ranges::none_of(code.frames, constructs_across_loop);
}

TwinCode MakeTwin(const Code& code, const std::vector<bool>& loop_heads) {
  TwinCode twin{code, {0}, 0, {}};
  Code& both = twin.code;
  both.handlers.clear();
  both.frames.clear();
  for (classfile::DebugTable& table : both.debug_tables) table.rows.clear();

  both.instructions = {{classfile::kIfne, 0, kDistance, {}}};
  const Copy plain = Append(code, loop_heads, nullptr, both);
  twin.entry = both.instructions.size();
  both.instructions.emplace_back();
  both.frames.push_back({twin.entry, code.first_locals, {}});
  twin.probed = Append(code, loop_heads, &plain, both).own;

  both.instructions[0].targets = {twin.entry};
  for (uint32_t index = 0; index < loop_heads.size(); ++index) {
    if (!loop_heads[index]) continue;
    twin.checks.push_back(plain.starts[index]);
    both.instructions[plain.starts[index]].targets = {twin.probed[index]};
  }
  return twin;
}

}  // namespace tailfin::jvm
