#include "daemon/ingest/type_notes.hpp"

#include <algorithm>

#include "format/jfr/vocabulary.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kTextsInNote = 3;
constexpr size_t kMostNotes = 16 * wire::kMaxFields;

// Only an annotation that takes a list comes more than once.
void AddNote(const std::string& name, std::string value, std::vector<model::Annotation>& to) {
  const std::vector<model::Declaration>& known = jfr::StandardDeclarations();
  const auto declaration = std::ranges::find(known, name, &model::Declaration::name);
  if (declaration == known.end() || declaration->super_type != jfr::kAnnotationSuperType) return;
  auto annotation = std::ranges::find(to, name, &model::Annotation::type_name);
  if (annotation == to.end()) annotation = to.insert(to.end(), {name});
  if (declaration->fields.empty()) return;
  auto& values = annotation->attributes;
  if (declaration->fields[0].kind == model::FieldKind::kValue) {
    values.emplace_back("value-" + std::to_string(values.size()), std::move(value));
  } else {
    values = {{"value", std::move(value)}};
  }
}

}  // namespace

void CoarseTime::ToNanos(std::span<uint64_t> cells) const {
  for (uint64_t& cell : cells) {
    const auto steps = static_cast<int64_t>(cell);
    int64_t nanos = 0;
    if (__builtin_mul_overflow(steps, nanos_per_step, &nanos)) {
      nanos = steps < 0 ? model::kTimeNotAvailable : model::kTimeForever;
    }
    cell = nanos;
  }
}

std::vector<CoarseTime> ApplyNotes(const Definition& definition, model::EventType& type) {
  const size_t first = 2 + type.fields.size();
  const size_t end = std::min(definition.texts.size(), first + kTextsInNote * kMostNotes);
  for (size_t at = first; at + kTextsInNote <= end; at += kTextsInNote) {
    const std::optional<size_t> field = type.FindField(definition.texts[at]);
    AddNote(definition.texts[at + 1], definition.texts[at + 2].substr(0, wire::kMaxNameSize),
            field ? type.fields[*field].annotations : type.annotations);
  }
  std::vector<CoarseTime> coarse_times;
  for (size_t index = 0; index < type.fields.size(); ++index) {
    model::Field& field = type.fields[index];
    if (field.annotations.empty()) continue;
    field.label = jfr::AnnotationValue(field.annotations, "jdk.jfr.Label");
    if (field.kind >= model::FieldKind::kString) continue;
    field.unit = jfr::UnitOf(field.annotations);
    const jfr::TimeScale scale = jfr::TimeScaleOf(field.annotations);
    if (!jfr::IsInteger(field.kind) || scale.unit == model::Unit::kNone) continue;
    field.unit = scale.unit;
    field.is_unsigned = false;
    if (scale.nanos_per_step > 1) coarse_times.push_back({index, scale.nanos_per_step});
  }
  return coarse_times;
}

}  // namespace tailfin::daemon
