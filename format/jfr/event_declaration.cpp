#include "format/jfr/event_declaration.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "format/jfr/encoding.hpp"

namespace tailfin::jfr {
namespace {

using model::Annotation;
using model::Field;
using model::FieldKind;
using model::Unit;

// The JDK refuses a whole file over one type whose name is no Java identifier, and reads a dot in
// the name of a field as a path. A name that came from a .jfr file may have letters beyond ASCII.
std::string Identifier(std::string name, bool may_have_dots, bool is_foreign) {
  for (char& c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool fits = byte < 0x80
                          ? std::isalnum(byte) != 0 || c == '$' || (c == '.' && may_have_dots)
                          : is_foreign;
    if (!fits) c = '_';
  }
  const bool starts_well = !name.empty() && name[0] != '.' && (name[0] < '0' || name[0] > '9');
  return starts_well ? name : '_' + name;
}

Field StandardField(const model::EventType& type, const std::string& name, FieldKind kind,
                    const char* label, const char* time_annotation = nullptr) {
  Field field{.name = name, .kind = kind, .label = label};
  for (const Field& original : type.standard_fields) {
    if (original.name == name) field.annotations = original.annotations;
  }
  SpellOutAnnotations(field);
  if (time_annotation != nullptr &&
      AnnotationValue(field.annotations, time_annotation) != "TICKS") {
    std::erase_if(field.annotations,
                  [&](auto& other) { return other.type_name == time_annotation; });
    field.annotations.push_back(WithValue(time_annotation, "TICKS"));
  }
  return field;
}

void AddStandardFields(const model::EventType& type, EventDeclaration& event) {
  std::vector<Field>& fields = event.declaration.fields;
  const auto add = [&](bool applies, size_t column, Field field) {
    if (!applies) return;
    fields.push_back(std::move(field));
    event.columns.push_back(column);
  };
  add(true, model::kStart,
      StandardField(type, "startTime", FieldKind::kLong, "Start Time", "jdk.jfr.Timestamp"));
  add(type.has_duration, model::kDuration,
      StandardField(type, "duration", FieldKind::kLong, "Duration", "jdk.jfr.Timespan"));
  // async-profiler's converter reads fields by their place, and jdk.CPUTimeSample has these two
  // the other way round.
  const auto place = [&](std::string_view name) {
    return std::ranges::find(type.standard_fields, name, &Field::name);
  };
  const bool is_stack_first = place("stackTrace") < place(type.thread_field);
  const Field stack = StandardField(type, "stackTrace", FieldKind::kStack, "Stack Trace");
  add(type.has_stack && is_stack_first, model::kStack, stack);
  add(!type.thread_field.empty(), model::kThread,
      StandardField(type, type.thread_field, FieldKind::kThread, "Thread"));
  add(type.has_stack && !is_stack_first, model::kStack, stack);
}

std::vector<Annotation> AnnotationsOfOurType(const model::EventType& type) {
  const char* const category = type.name.starts_with("jdk.")       ? "Java Virtual Machine"
                               : type.name.starts_with("tailfin.") ? "Tailfin"
                                                                   : "Application";
  return {WithValue("jdk.jfr.Label", type.label.empty() ? type.name : type.label),
          {"jdk.jfr.Category", {{"value-0", category}}}};
}

void DescribeMeaning(const Field& field, Encoder& out) {
  for (const char* const name : {"jdk.jfr.Unsigned", "jdk.jfr.DataAmount", "jdk.jfr.Percentage",
                                 "jdk.jfr.MemoryAddress", "jdk.jfr.Frequency"}) {
    out.Byte(FindAnnotation(field.annotations, name) != nullptr ? 1 : 0);
  }
}

}  // namespace

void SpellOutAnnotations(Field& field) {
  if (!field.annotations.empty()) return;
  const auto add = [&](bool applies, Annotation annotation) {
    if (applies) field.annotations.push_back(std::move(annotation));
  };
  const bool is_integer = IsInteger(field.kind);
  const bool is_number =
      is_integer || field.kind == FieldKind::kFloat || field.kind == FieldKind::kDouble;
  add(!field.label.empty(), WithValue("jdk.jfr.Label", field.label));
  add(is_integer && field.is_unsigned, {"jdk.jfr.Unsigned"});
  add(is_integer && field.unit == Unit::kNanoseconds, WithValue("jdk.jfr.Timespan", "NANOSECONDS"));
  add(is_integer && field.unit == Unit::kTimestamp, WithValue("jdk.jfr.Timestamp", "TICKS"));
  add(is_number && field.unit == Unit::kBytes, WithValue("jdk.jfr.DataAmount", "BYTES"));
  add(is_number && field.unit == Unit::kFraction, {"jdk.jfr.Percentage"});
}

bool CameFromJfr(const model::EventType& type) {
  return !type.standard_fields.empty() || !type.annotations.empty();
}

std::string DeclaredName(const model::EventType& type) {
  const std::string name = Identifier(type.name, true, CameFromJfr(type));
  // The JDK would take an event of this name for the type that it has built in.
  const bool is_reserved = KindOfTypeName(name) || name.starts_with("jdk.types.");
  return is_reserved ? name + '_' : name;
}

EventDeclaration DeclareEvent(const model::EventType& type) {
  const bool is_foreign = CameFromJfr(type);
  EventDeclaration event{
      {.name = DeclaredName(type),
       .super_type = std::string(kEventSuperType),
       .annotations = is_foreign ? type.annotations : AnnotationsOfOurType(type)},
      {}};
  AddStandardFields(type, event);
  std::vector<Field>& fields = event.declaration.fields;
  // The JDK finds these by name, whatever their place and type.
  std::unordered_set<std::string> names{"startTime", "duration", "eventThread", "stackTrace",
                                        type.thread_field};
  const bool is_sample = type.thread_field == "sampledThread";
  for (size_t index = 0; index < type.fields.size(); ++index) {
    Field field = type.fields[index];
    field.name = Identifier(field.name, false, is_foreign);
    while (!names.insert(field.name).second) field.name += '_' + std::to_string(fields.size());
    if (is_sample && !is_foreign && field.name == "state" && field.kind == FieldKind::kString) {
      field.type_name = kThreadStateType;
      field.is_pooled = true;
    }
    SpellOutAnnotations(field);
    fields.push_back(std::move(field));
    event.columns.push_back(model::kFirstField + index);
  }
  return event;
}

std::string Description(const model::Declaration& type) {
  Encoder out;
  out.Text(type.name);
  out.Text(type.super_type);
  out.Byte(type.is_simple ? 1 : 0);
  for (const Field& field : type.fields) {
    out.Text(field.name);
    out.Byte(static_cast<uint8_t>(field.kind));
    if (field.kind == FieldKind::kString || field.kind == FieldKind::kValue) {
      out.Text(field.type_name);
      out.Byte(field.is_pooled ? 1 : 0);
    }
    const TimeScale scale = WrittenScale(TimeScaleOf(field.annotations));
    out.Varint(scale.nanos_per_step * 8 + static_cast<int>(scale.unit));
    if (type.super_type == kEventSuperType && scale.unit == Unit::kNone)
      DescribeMeaning(field, out);
  }
  return std::string(out.bytes());
}

}  // namespace tailfin::jfr
