#include "agent/jvm/features/profile/counter_plan.hpp"

#include "agent/jvm/features/profile/profile_hooks.hpp"

namespace tailfin::jvm {
namespace {

using classfile::ByteReader;
using classfile::Code;
using classfile::Instruction;
using classfile::Opcode;
using wire::Counted;
using wire::TypeTest;

std::vector<uint16_t> LinesOf(const Code& code) {
  std::vector<uint16_t> lines(code.instructions.size() + 1);
  for (const classfile::DebugTable& table : code.debug_tables) {
    if (table.has_ends) continue;
    for (const auto& [range, line] : table.rows) lines[range.start] = ByteReader(line).U2();
  }
  for (size_t index = 1; index < lines.size(); ++index) {
    if (lines[index] == 0) lines[index] = lines[index - 1];
  }
  return lines;
}

// The tests come as eq, ne, lt, ge, gt and le: with zero, of two numbers, and of two references.
int32_t OrdersThatTake(Opcode opcode) {
  using enum wire::Order;
  constexpr std::array<int32_t, 6> kOrders{kEqual,   kLess | kGreater, kLess, kEqual | kGreater,
                                           kGreater, kLess | kEqual};
  const int first = opcode >= classfile::kIfNull ? classfile::kIfNull : classfile::kIfeq;
  return kOrders[(opcode - first) % kOrders.size()];
}

class Planner {
 public:
  Planner(const classfile::ConstantPool& pool, const Code& code)
      : pool_(pool), code_(code), lines_(LinesOf(code)) {}

  std::vector<PlannedCell> Plan() {
    Add(Counted::kEntry);
    for (; index_ < code_.instructions.size(); ++index_) Plan(code_.instructions[index_]);
    return std::move(cells_);
  }

 private:
  void Plan(const Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    if (opcode == classfile::kGoto || opcode == classfile::kGotoW) {
      if (instruction.targets[0] <= index_) AddEdge(Counted::kJump, 0, instruction.targets[0]);
    } else if (IsShortJump(opcode) && opcode != classfile::kJsr) {
      AddEdge(Counted::kTaken, OrdersThatTake(opcode), instruction.targets[0]);
      Add(Counted::kNotTaken);
    } else if (IsSwitch(opcode)) {
      AddCases(instruction);
    } else if (opcode == classfile::kInstanceOf) {
      Add(Counted::kSite).meaning.test = TypeTest::kInstanceOf;
    } else if (opcode == classfile::kCheckCast) {
      Add(Counted::kSite).meaning.test = TypeTest::kCheckCast;
    } else if (opcode >= classfile::kInvokeVirtual && opcode <= classfile::kInvokeInterface) {
      const classfile::MemberReference target = pool_.Member(instruction.constant());
      if (target.owner.starts_with(kAgentClasses)) return;
      const bool is_direct =
          opcode == classfile::kInvokeStatic || opcode == classfile::kInvokeSpecial;
      PlannedCell& cell = Add(is_direct ? Counted::kCall : Counted::kSite);
      cell.meaning.test = TypeTest::kCall;
      cell.target = target;
    }
  }

  // A table fills its gaps with the default.
  void AddCases(const Instruction& instruction) {
    const bool is_table = instruction.opcode == classfile::kTableSwitch;
    const size_t first = cells_.size();
    AddEdge(Counted::kDefault, 0, instruction.targets[0]);
    ByteReader operands(instruction.operands);
    operands.U4();
    const uint32_t lowest = operands.U4();
    for (uint32_t at = 1; at < instruction.targets.size(); ++at) {
      if (is_table && instruction.targets[at] == instruction.targets[0]) continue;
      const uint32_t value = is_table ? lowest + at - 1 : ByteReader(operands.Take(8)).U4();
      AddEdge(Counted::kCase, static_cast<int32_t>(value), instruction.targets[at]);
      ++cells_[first].meaning.key;
    }
  }

  void AddEdge(Counted counted, int32_t key, uint32_t target) {
    wire::CellMeaning& meaning = Add(counted).meaning;
    meaning.key = key;
    meaning.is_back_edge = target <= index_;
    meaning.loop = PlaceOf(target);
  }

  PlannedCell& Add(Counted counted) {
    return cells_.emplace_back(PlannedCell{index_, {.place = PlaceOf(index_), .counted = counted}});
  }

  wire::CodePlace PlaceOf(uint32_t index) const {
    return {static_cast<uint16_t>(code_.instructions[index].offset), lines_[index]};
  }

  const classfile::ConstantPool& pool_;
  const Code& code_;
  const std::vector<uint16_t> lines_;
  uint32_t index_ = 0;
  std::vector<PlannedCell> cells_;
};

}  // namespace

std::vector<PlannedCell> PlanCells(const classfile::ConstantPool& pool, const Code& code) {
  return Planner(pool, code).Plan();
}

std::vector<bool> FindLoopHeads(const Code& code) {
  std::vector<bool> heads(code.instructions.size());
  for (uint32_t index = 0; index < heads.size(); ++index) {
    const Instruction& instruction = code.instructions[index];
    if (instruction.opcode == classfile::kJsr || instruction.opcode == classfile::kJsrW) continue;
    for (const uint32_t target : instruction.targets) {
      if (target <= index) heads[target] = true;
    }
  }
  return heads;
}

}  // namespace tailfin::jvm
