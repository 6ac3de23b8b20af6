#include "format/jfr/event_plan.hpp"

#include <algorithm>

#include "format/jfr/companion.hpp"
#include "format/jfr/jdk_types.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::jfr {
namespace {

std::optional<size_t> IndexOfField(const model::Declaration& type, std::string_view name) {
  const auto found = std::ranges::find(type.fields, name, &model::Field::name);
  return found != type.fields.end() ? std::optional<size_t>(found - type.fields.begin())
                                    : std::nullopt;
}

std::optional<size_t> LongColumn(const model::EventType& type, std::string_view name) {
  const auto field = type.FindField(name);
  if (!field || type.fields[*field].kind != model::FieldKind::kLong) return std::nullopt;
  return model::kFirstField + *field;
}

// Whether a cell of the one means the same in the other.
bool IsConvertible(const OutputField& a, const OutputField& b) {
  return (a.kind == b.kind || (IsInteger(a.kind) && IsInteger(b.kind))) &&
         a.scale.unit == b.scale.unit;
}

bool HaveSameBytes(const OutputField& a, const OutputField& b) {
  return a.kind == b.kind && a.type == b.type && a.is_pooled == b.is_pooled &&
         WrittenScale(a.scale) == WrittenScale(b.scale);
}

// Our own types do not say whether a string or structure is pooled, so they follow the public one.
void AdoptPooling(const model::Declaration& public_type, model::Declaration& type) {
  for (model::Field& field : type.fields) {
    const auto index = IndexOfField(public_type, field.name);
    if (!index || public_type.fields[*index].kind != field.kind) continue;
    const model::Field& other = public_type.fields[*index];
    if (field.kind == model::FieldKind::kString) field.type_name = other.type_name;
    if (field.type_name == other.type_name) field.is_pooled = other.is_pooled;
  }
}

// The agent knows one number of the JDK's description of the heap.
EventPlan::Source CommittedSize(const model::EventType& type, const OutputField& heap_space) {
  const auto column = LongColumn(type, "heapCommitted");
  const bool is_inline_struct = heap_space.kind == model::FieldKind::kValue &&
                                heap_space.type != nullptr && !heap_space.is_pooled;
  const auto member =
      is_inline_struct ? IndexOfField(heap_space.type->declaration, "committedSize") : std::nullopt;
  if (!column || !member || heap_space.type->declaration.is_array ||
      heap_space.type->fields[*member].kind != model::FieldKind::kLong) {
    return {};
  }
  return {column, member};
}

}  // namespace

EventPlanner::EventPlanner(const model::Chunk& chunk, FileTypes& file, TypeCatalog& catalog)
    : constants_(chunk.constants),
      is_our_process_(!chunk.process.host.empty()),
      file_(file),
      catalog_(catalog),
      plans_(constants_.types.count() + 1) {
  for (model::Id id = 1; id <= constants_.types.count(); ++id)
    variants_[DeclaredName(constants_.types[id])].push_back(&constants_.types[id]);
}

// Only Tailfin names the host. Of the types in its recordings, only the JDK's have settings.
bool EventPlanner::IsOurs(const model::EventType& type) const {
  return !CameFromJfr(type) ||
         (is_our_process_ && std::ranges::all_of(type.settings, model::IsFact));
}

// The first chunk that has a name decides. Another recorder's own layout is what readers expect of
// that name; for ours it is the JDK's, if the JDK has the name.
const model::EventType& EventPlanner::ChooseLayout(const std::string& name,
                                                   const Variants& variants) {
  if (const model::EventType* const layout = file_.FindLayout(name)) return *layout;
  const auto best = std::ranges::max_element(variants, {}, [&](const model::EventType* type) {
    return std::pair(!IsOurs(*type), type->fields.size());
  });
  const model::EventType* const jdk = FindJdkType(name);
  return file_.AddLayout(name,
                         jdk != nullptr && (variants.empty() || IsOurs(**best)) ? *jdk : **best);
}

EventRun& EventPlanner::RunOf(const std::string& name) {
  EventRun& run = runs_[name];
  if (run.type != nullptr) return run;
  const Variants& variants = variants_[name];
  const model::EventType& layout = ChooseLayout(name, variants);
  const std::string description = Description(DeclareEvent(layout).declaration);
  run.has_companions = std::ranges::any_of(variants, [&](const model::EventType* type) {
    return type->name != layout.name || Description(DeclareEvent(*type).declaration) != description;
  });
  // Where it can, the chunk's own type is declared, for the sake of its annotations and facts.
  const bool is_own = !run.has_companions && !variants.empty() &&
                      (CameFromJfr(*variants[0]) || FindJdkType(name) == nullptr);
  const model::EventType& shown = is_own ? *variants[0] : layout;
  // jdk.ActiveSetting names an event type by its id, so that is worth keeping.
  run.type =
      &catalog_.AddEvent(shown, DeclareEvent(shown), file_.IdsOfEvent(name, layout.trace_id));
  return run;
}

const OutputType& EventPlanner::PublicJdkType(std::string_view name) {
  return *RunOf(std::string(name)).type;
}

OutputType& EventPlanner::AddCompanion(const model::EventType& type, EventDeclaration whole,
                                       const OutputType& public_type) {
  model::Declaration& declaration = whole.declaration;
  if (!CameFromJfr(type)) AdoptPooling(public_type.declaration, declaration);
  const std::string description = "companion " + type.name + '\0' + Description(declaration);
  declaration.name = file_.CompanionName(declaration.name, description);
  for (model::Annotation& annotation : declaration.annotations) {
    if (annotation.type_name != "jdk.jfr.Label") continue;
    for (auto& [key, label] : annotation.attributes) label += kCompanionLabelSuffix;
  }
  std::string copies = "copies";
  while (IndexOfField(declaration, copies)) copies += '_';
  declaration.fields.push_back({.name = copies, .label = "Copies"});
  OutputType& companion = catalog_.AddEvent(type, std::move(whole), file_.IdsOf(description));
  companion.attributes.emplace_back(kCopiesOfAttribute, std::to_string(public_type.ids->id));
  return companion;
}

void EventPlanner::MatchFields(const model::EventType& type, OutputType& companion,
                               EventPlan& plan) {
  const OutputType& public_type = *plan.run->type;
  plan.sources.resize(public_type.fields.size());
  for (size_t index = 0; index < plan.columns.size(); ++index) {
    const OutputField& field = companion.fields[index];
    const auto match =
        IndexOfField(public_type.declaration, companion.declaration.fields[index].name);
    if (match && IsConvertible(field, public_type.fields[*match]))
      plan.sources[*match].column = plan.columns[index];
    if (match && HaveSameBytes(field, public_type.fields[*match])) {
      companion.field_attributes[index].emplace_back(kSharedAttribute, std::to_string(*match));
    } else {
      plan.own_fields.push_back(index);
      // A reader finds an event's span without joining it.
      plan.may_repeat &= plan.columns[index] != model::kDuration;
    }
  }
  if (const auto space = IndexOfField(public_type.declaration, "heapSpace");
      space && !plan.sources[*space].column) {
    plan.sources[*space] = CommittedSize(type, public_type.fields[*space]);
  }
}

EventPlan EventPlanner::MakePlan(const model::EventType& type) {
  EventDeclaration whole = DeclareEvent(type);
  const std::string name = whole.declaration.name;
  EventPlan plan;
  plan.run = &RunOf(name);
  if (name == kActiveSettingName) plan.type_id_column = LongColumn(type, "id");
  if (!plan.run->has_companions) {
    for (const size_t column : whole.columns) plan.sources.push_back({column});
    return plan;
  }
  plan.columns = whole.columns;
  OutputType& companion = AddCompanion(type, std::move(whole), *plan.run->type);
  plan.companion = &companion;
  MatchFields(type, companion, plan);
  plan.is_cpu_sample = name == kExecutionSampleName;
  if (plan.is_cpu_sample) plan.cpu_time_column = LongColumn(type, "cpuTime");
  plan.needs_stack =
      plan.is_cpu_sample || name == "jdk.ObjectAllocationSample" || name == "jdk.JavaMonitorEnter";
  return plan;
}

}  // namespace tailfin::jfr
