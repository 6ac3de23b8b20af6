#include "agent/jvm/instrument/classfile/call_probes.hpp"

#include "agent/jvm/instrument/classfile/code_editor.hpp"
#include "agent/jvm/instrument/classfile/constructor.hpp"

namespace tailfin::classfile {
namespace {

// The verifier loads no class to assign a reference to Object.
std::string_view PassedAs(std::string_view type) {
  if (KindOf(type) == Kind::kReference) return "Ljava/lang/Object;";
  return type == "B" || type == "S" ? "I" : type;
}

std::vector<Range> RangesOf(const std::vector<Phase>& phases, Phase wanted) {
  std::vector<Range> ranges;
  for (uint32_t index = 0; index < phases.size(); ++index) {
    if (phases[index] != wanted) continue;
    if (ranges.empty() || ranges.back().end != index) ranges.push_back({index, index});
    ++ranges.back().end;
  }
  return ranges;
}

class Inserter {
 public:
  Inserter(CodeEditor& editor, const CallProbes& probes)
      : editor_(editor), probes_(probes), is_static_(editor.method().Has(Method::kStatic)) {
    uint32_t slot = is_static_ ? 0 : 1;
    for (const std::string_view type : editor.code().signature.parameters) {
      if (probes.with_values) arguments_.push_back({PassedAs(type), slot});
      slot += SlotsOf(KindOf(type));
    }
  }

  void Insert(const std::vector<Phase>& phases) {
    if (phases[0] == Phase::kBody) {
      Enter(editor_.AtEntry(), !is_static_);
    } else {
      KeepForLateEntry();
    }
    for (uint32_t index = 0; index < phases.size(); ++index) {
      if (phases[index] == Phase::kDelegation) Enter(editor_.After(index), true);
      if (IsReturn(editor_.code().instructions[index].opcode)) Exit(editor_.Before(index));
    }
    if (std::vector<Range> prologue = RangesOf(phases, Phase::kPrologue); !prologue.empty()) {
      Snippet& handler = editor_.OnException(std::move(prologue), false);
      Enter(handler, false);
      Thrown(handler);
    }
    if (std::vector<Range> body = RangesOf(phases, Phase::kBody); !body.empty()) {
      Thrown(editor_.OnException(std::move(body)));
    }
  }

 private:
  struct Local {
    std::string_view type;
    uint32_t slot;
  };

  void Call(Snippet& code, std::string_view name, std::string_view descriptor) const {
    code.CallStatic({probes_.hook_class, name, descriptor});
  }
  void PassValue(Snippet& code, std::string_view type) const {
    Call(code, "value", std::string("(").append(type).append(")V"));
  }

  // The prologue may assign to the parameters, and a handler cannot use them.
  void KeepForLateEntry() {
    Snippet& code = editor_.AtEntry();
    for (auto& [type, slot] : arguments_) {
      code.Load(KindOf(type), slot);
      slot = editor_.AddLocal(type);
      code.Store(KindOf(type), slot);
    }
    start_slot_ = editor_.AddLocal("J");
    Call(code, "now", "()J");
    code.Store(Kind::kLong, start_slot_);
  }

  void Enter(Snippet& code, bool has_receiver) const {
    if (!probes_.with_values && start_slot_ == 0) {
      return Call(code.Push(probes_.method_number), "enter", "(I)V");
    }
    if (probes_.with_values) {
      PassValue(code.Add(has_receiver ? kAload0 : kAconstNull), "Ljava/lang/Object;");
    }
    for (const auto& [type, slot] : arguments_) PassValue(code.Load(KindOf(type), slot), type);
    const auto values = static_cast<int32_t>(probes_.with_values ? 1 + arguments_.size() : 0);
    code.Push(probes_.method_number).Push(values);
    start_slot_ != 0 ? code.Load(Kind::kLong, start_slot_) : code.Add(kLconst0);
    Call(code, "enter", "(IIJ)V");
  }

  void Exit(Snippet& code) const {
    const std::string_view result = editor_.code().signature.result;
    const bool with_result = probes_.with_values && KindOf(result) != Kind::kVoid;
    if (with_result) PassValue(code.Duplicate(KindOf(result)), PassedAs(result));
    Call(code.Push(probes_.method_number), with_result ? "returned" : "exit", "(I)V");
  }

  void Thrown(Snippet& code) const {
    Call(code.Add(kDup).Push(probes_.method_number), "thrown", "(Ljava/lang/Throwable;I)V");
  }

  CodeEditor& editor_;
  const CallProbes& probes_;
  const bool is_static_;
  std::vector<Local> arguments_;
  uint32_t start_slot_ = 0;  // Only a constructor has one, and its slot 0 is `this`.
};

}  // namespace

Problem AddCallProbes(ClassFile& file, Method& method, const CallProbes& probes) {
  CodeEditor editor(file, method);
  std::vector<Phase> phases;
  Problem problem = editor.problem();
  if (problem.empty()) problem = FindPhases(file.pool(), editor.code(), phases);
  if (!problem.empty()) return problem;
  Inserter(editor, probes).Insert(phases);
  return editor.Commit();
}

Problem AddCountProbe(ClassFile& file, Method& method, const CallProbes& probes) {
  CodeEditor editor(file, method);
  if (!editor.problem().empty()) return editor.problem();
  editor.AtEntry().Push(probes.method_number).CallStatic({probes.hook_class, "count", "(I)V"});
  return editor.Commit();
}

}  // namespace tailfin::classfile
