#include "agent/jvm/features/profile/profile_probes.hpp"

#include <numeric>

#include "agent/jvm/features/profile/profile_hooks.hpp"
#include "agent/jvm/features/profile/twin_code.hpp"
#include "agent/jvm/instrument/classfile/code_editor.hpp"

namespace tailfin::jvm {
namespace {

using classfile::CodeEditor;
using classfile::Kind;
using classfile::KindOf;
using classfile::Opcode;
using classfile::Problem;
using classfile::Signature;
using classfile::Snippet;
using wire::Counted;

class Inserter {
 public:
  Inserter(CodeEditor& editor, std::span<const PlannedCell> plan, uint32_t first_cell)
      : editor_(editor), plan_(plan), first_cell_(first_cell), weight_(editor.AddLocal("I")) {
    int most = 0;
    for (const PlannedCell& cell : plan) {
      if (cell.meaning.counted == Counted::kSite) most = std::max(most, ArgumentSlots(cell));
    }
    scratch_ = editor.AddScratch(most > 1 ? most : 0);
  }

  void InsertInTwin(TwinCode twin) {
    editor_.Replace(std::move(twin.code));
    for (const uint32_t check : twin.checks) {
      Due(editor_.Before(check)).Add(classfile::kDup).Store(Kind::kInt, weight_);
    }
    Call(editor_.Before(twin.entry), 0, "count", "(II)V");
    InsertProbes(twin.probed);
  }

  void InsertInPlace(const std::vector<bool>& loop_heads) {
    Call(Due(editor_.AtEntry()).Store(Kind::kInt, weight_), 0, "count", "(II)V");
    std::vector<uint32_t> places(loop_heads.size());
    std::iota(places.begin(), places.end(), 0);
    for (const uint32_t index : places) {
      if (loop_heads[index]) Due(editor_.Before(index)).Store(Kind::kInt, weight_);
    }
    InsertProbes(places);
  }

 private:
  static Signature SignatureOf(const PlannedCell& cell) {
    return Signature::Parse(cell.target.descriptor).value_or(Signature());
  }
  static int ArgumentSlots(const PlannedCell& cell) { return SignatureOf(cell).ParameterSlots(); }

  static Snippet& Due(Snippet& code) { return code.CallStatic({kProfileClass, "due", "()I"}); }

  void Call(Snippet& code, size_t cell, std::string_view name, std::string_view descriptor) const {
    code.Push(static_cast<int32_t>(first_cell_ + cell)).Load(Kind::kInt, weight_);
    code.CallStatic({kProfileClass, name, descriptor});
  }

  // A probe is given copies of the instruction's operands, and works out the outcome itself. So it
  // has no jump, and needs no frame.
  void InsertProbes(const std::vector<uint32_t>& places) {
    for (size_t cell = 1; cell < plan_.size(); ++cell) {
      const uint32_t index = places[plan_[cell].instruction];
      Snippet& code = editor_.Before(index);
      switch (plan_[cell].meaning.counted) {
        case Counted::kTaken:
          Branch(code, cell, editor_.code().instructions[index].opcode);
          break;
        case Counted::kJump:
        case Counted::kCall:
          Call(code, cell, "count", "(II)V");
          break;
        case Counted::kDefault:
          Call(code.Add(classfile::kDup), cell, "choice", "(III)V");
          break;
        case Counted::kSite:
          Type(code, cell);
          break;
        default:
          break;
      }
    }
  }

  void Branch(Snippet& code, size_t cell, Opcode opcode) const {
    const bool has_two = ShapeOf(opcode).pops == 2;
    code.Add(has_two ? classfile::kDup2 : classfile::kDup);
    if (opcode < classfile::kIfAcmpeq) {
      return Call(code, cell, "branch", has_two ? "(IIII)V" : "(III)V");
    }
    Call(code, cell, "branch",
         has_two ? "(Ljava/lang/Object;Ljava/lang/Object;II)V" : "(Ljava/lang/Object;II)V");
  }

  // A receiver lies below the arguments.
  void Type(Snippet& code, size_t cell) const {
    constexpr std::string_view kDescriptor = "(Ljava/lang/Object;II)V";
    const Signature signature = SignatureOf(plan_[cell]);
    if (signature.ParameterSlots() == 1) {
      return Call(code.Add(classfile::kDup2).Add(classfile::kPop), cell, "type", kDescriptor);
    }
    uint32_t slot = scratch_ + signature.ParameterSlots();
    for (auto type = signature.parameters.rbegin(); type != signature.parameters.rend(); ++type) {
      code.Store(KindOf(*type), slot -= SlotsOf(KindOf(*type)));
    }
    Call(code.Add(classfile::kDup), cell, "type", kDescriptor);
    for (const std::string_view type : signature.parameters) {
      code.Load(KindOf(type), slot);
      slot += SlotsOf(KindOf(type));
    }
  }

  CodeEditor& editor_;
  std::span<const PlannedCell> plan_;
  uint32_t first_cell_;
  uint32_t weight_;
  uint32_t scratch_ = 0;
};

}  // namespace

uint32_t BytecodeSize(std::string_view code) {
  classfile::ByteReader reader(code);
  reader.U4();
  return reader.U4();
}

Problem AddProfileProbes(classfile::ClassFile& file, classfile::Method& method, CellTable& cells) {
  CodeEditor editor(file, method);
  if (!editor.problem().empty()) return editor.problem();
  const std::vector<PlannedCell> plan = PlanCells(file.pool(), editor.code());
  const uint32_t first_cell = cells.AddMethod({file.name(), method.name, method.descriptor}, plan);
  if (first_cell == 0) return "the process has used up its 1,048,576 counters, or their names";
  if (plan.size() == 1) {
    editor.AtEntry().Push(static_cast<int32_t>(first_cell));
    editor.AtEntry().CallStatic({kProfileClass, "enter", "(I)V"});
    return editor.Commit();
  }

  const std::vector<bool> loop_heads = FindLoopHeads(editor.code());
  if (BytecodeSize(method.code) < kHugeMethod / 2 && CanHaveTwin(editor.code(), loop_heads)) {
    CodeEditor twin(file, method);
    Inserter(twin, plan, first_cell).InsertInTwin(MakeTwin(editor.code(), loop_heads));
    if (twin.Commit().empty() && BytecodeSize(method.new_code) <= kHugeMethod) return "";
    method.new_code.clear();
  }
  Inserter(editor, plan, first_cell).InsertInPlace(loop_heads);
  return editor.Commit();
}

}  // namespace tailfin::jvm
