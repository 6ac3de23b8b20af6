#include "format/jfr/type_catalog.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace tailfin::jfr {
namespace {

using model::Annotation;
using model::Declaration;
using model::Field;
using model::FieldKind;
using model::Id;
using model::Unit;

Annotation WithValue(const char* type_name, std::string value) {
  return {type_name, {{"value", std::move(value)}}};
}

// A field from a .jfr file has its annotations already.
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

std::vector<Field> StandardFields(const model::EventType& type) {
  std::vector<Field> fields;
  fields.push_back(
      StandardField(type, "startTime", FieldKind::kLong, "Start Time", "jdk.jfr.Timestamp"));
  if (type.has_duration) {
    fields.push_back(
        StandardField(type, "duration", FieldKind::kLong, "Duration", "jdk.jfr.Timespan"));
  }
  if (!type.thread_field.empty()) {
    fields.push_back(StandardField(type, type.thread_field, FieldKind::kThread, "Thread"));
  }
  if (type.has_stack)
    fields.push_back(StandardField(type, "stackTrace", FieldKind::kStack, "Stack Trace"));
  return fields;
}

Declaration DeclareEvent(const model::EventType& type) {
  // Then its names are Java's already.
  const bool is_foreign = !type.standard_fields.empty() || !type.annotations.empty();
  Declaration event{.name = Identifier(type.name, true, is_foreign),
                    .super_type = std::string(kEventSuperType),
                    .annotations = type.annotations};
  // The JDK would take an event of this name for the type that it has built in.
  if (KindOfTypeName(event.name)) event.name += '_';
  if (!is_foreign) {
    const char* const category = type.name.starts_with("jdk.")       ? "Java Virtual Machine"
                                 : type.name.starts_with("tailfin.") ? "Tailfin"
                                                                     : "Application";
    event.annotations.push_back(
        WithValue("jdk.jfr.Label", type.label.empty() ? type.name : type.label));
    event.annotations.push_back({"jdk.jfr.Category", {{"value-0", category}}});
  }
  std::vector<Field>& fields = event.fields;
  fields = StandardFields(type);

  // The JDK finds these by name, whatever their place and type.
  std::unordered_set<std::string> names{"startTime", "duration", "eventThread", "stackTrace",
                                        type.thread_field};
  const bool is_sample = type.thread_field == "sampledThread";
  for (Field field : type.fields) {
    field.name = Identifier(field.name, false, is_foreign);
    while (!names.insert(field.name).second) field.name += '_' + std::to_string(fields.size());
    if (is_sample && !is_foreign && field.name == "state" && field.kind == FieldKind::kString) {
      field.type_name = kThreadStateType;
      field.is_pooled = true;
    }
    fields.push_back(std::move(field));
  }
  return event;
}

// All that decides how the JDK reads a type's values.
std::string Description(const Declaration& type, const model::EventType* event) {
  Encoder out;
  out.Text(event != nullptr ? event->name : type.name);
  out.Text(type.super_type);
  out.Byte(type.is_simple ? 1 : 0);
  for (const Field& field : type.fields) {
    out.Text(field.name);
    out.Text(field.type_name);
    out.Byte(static_cast<uint8_t>(field.kind) * 2 + (field.is_pooled ? 1 : 0));
    const TimeScale scale = TimeScaleOf(field.annotations);
    out.Varint(scale.nanos_per_step * 8 + static_cast<int>(scale.unit));
  }
  return std::string(out.bytes());
}

bool IsWrapper(const Declaration& type) {
  return type.is_simple && !type.is_array && type.fields.size() == 1 &&
         type.fields[0].kind == FieldKind::kString && !type.fields[0].is_pooled &&
         type.fields[0].type_name.empty();
}

const Declaration* FindStandard(std::string_view name) {
  for (const Declaration& type : StandardDeclarations()) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

// `jfr view gc` joins jdk.GarbageCollection with both, even if there was only one kind.
const std::array<model::EventType, 2>& CompanionsOfCollection() {
  const auto number = [](const char* name) {
    return Field{.name = name, .kind = FieldKind::kInt, .is_unsigned = true};
  };
  static const std::array<model::EventType, 2> types{
      {{.name = "jdk.YoungGarbageCollection",
        .label = "Young Garbage Collection",
        .has_duration = true,
        .fields = {number("gcId"), number("tenuringThreshold")}},
       {.name = "jdk.OldGarbageCollection",
        .label = "Old Garbage Collection",
        .has_duration = true,
        .fields = {number("gcId")}}}};
  return types;
}

std::string IdText(const OutputType& type) { return std::to_string(type.ids->id); }

}  // namespace

FileIds::Entry& FileIds::Of(const std::string& description, uint64_t wanted) {
  Entry& entry = entries_[description];
  if (entry.id == 0) {
    const bool is_legal = wanted > kCheckpointRecord && wanted <= INT32_MAX;
    entry.id = is_legal ? wanted : next_id_++;
    while (!taken_.insert(entry.id).second) entry.id = next_id_++;
  }
  return entry;
}

TypeCatalog::TypeCatalog(const model::Constants& constants, FileIds& ids)
    : constants_(constants),
      ids_(ids),
      events_(constants.types.count() + 1),
      declared_(constants.declarations.count() + 1) {
  for (Id id = 1; id <= constants.declarations.count(); ++id) {
    declaration_by_name_.emplace(constants.declarations[id].name, id);
  }
}

OutputType& TypeCatalog::Event(Id type) {
  if (events_[type] == nullptr) {
    events_[type] =
        &Add(DeclareEvent(constants_.types[type]), &constants_.types[type], model::kNone);
    LinkNewTypes();
  }
  return *events_[type];
}

OutputType& TypeCatalog::Standard(std::string_view name) {
  OutputType& type = *AddStandard(name);
  LinkNewTypes();
  return type;
}

void TypeCatalog::AddCompanions() {
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(types_, [&](auto& type) { return type.declaration.name == name; });
  };
  if (!has("jdk.GarbageCollection")) return;
  for (const model::EventType& type : CompanionsOfCollection()) {
    if (!has(type.name)) Add(DeclareEvent(type), &type, model::kNone);
  }
  LinkNewTypes();
}

OutputType& TypeCatalog::Add(Declaration declaration, const model::EventType* event, Id source) {
  for (Field& field : declaration.fields) SpellOutAnnotations(field);
  // jdk.ActiveSetting names an event type by its id, so that is worth keeping.
  FileIds::Entry& ids =
      ids_.Of(Description(declaration, event), event != nullptr ? event->trace_id : 0);
  return types_.emplace_back(OutputType{std::move(declaration), event, source, &ids});
}

OutputType* TypeCatalog::AddStandard(std::string_view name) {
  const Declaration* const standard = FindStandard(name);
  if (standard == nullptr) return nullptr;
  OutputType*& type = standard_[standard->name];
  if (type != nullptr) return type;
  // Our layout, with what the original file said about the type.
  Declaration merged = *standard;
  if (const auto found = declaration_by_name_.find(name); found != declaration_by_name_.end()) {
    const Declaration& original = constants_.declarations[found->second];
    if (!original.annotations.empty()) merged.annotations = original.annotations;
    for (Field& field : merged.fields) {
      for (const Field& other : original.fields) {
        if (other.name == field.name) field.annotations = other.annotations;
      }
    }
  }
  return type = &Add(std::move(merged), nullptr, model::kNone);
}

OutputType* TypeCatalog::AddDeclared(std::string_view name) {
  const auto found = declaration_by_name_.find(name);
  if (found == declaration_by_name_.end()) return nullptr;
  OutputType*& type = declared_[found->second];
  if (type == nullptr) type = &Add(constants_.declarations[found->second], nullptr, found->second);
  return type;
}

OutputType* TypeCatalog::AddNamed(std::string_view name) {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  OutputType* type = AddDeclared(name);
  if (type == nullptr) type = AddStandard(name);
  return named_[std::string(name)] = type;
}

OutputField TypeCatalog::Link(const Field& field, const OutputType& owner) {
  OutputField linked{.kind = field.kind, .is_pooled = field.kind > FieldKind::kString};
  if (IsInteger(field.kind) && (field.unit != Unit::kNone || owner.event != nullptr)) {
    linked.scale = TimeScaleOf(field.annotations);
  }
  if (field.kind == FieldKind::kValue) {
    const bool is_ours = owner.event == nullptr && owner.source == model::kNone;
    if (!is_ours || field.type_name == kThreadGroupType) linked.type = AddDeclared(field.type_name);
    if (is_ours && linked.type == nullptr) linked.type = AddStandard(field.type_name);
    const bool is_array = linked.type != nullptr && linked.type->declaration.is_array;
    if (is_array && owner.declaration.is_array) linked.type = nullptr;
    linked.is_pooled = field.is_pooled && linked.type != nullptr && !is_array;
  } else if (field.kind == FieldKind::kString && !field.type_name.empty()) {
    linked.type = AddStandard(field.type_name);
    if (linked.type == nullptr) linked.type = AddDeclared(field.type_name);
    if (linked.type != nullptr && !IsWrapper(linked.type->declaration)) linked.type = nullptr;
    linked.is_pooled = field.is_pooled && linked.type != nullptr;
  }
  if (linked.type == nullptr && field.kind != FieldKind::kValue) {
    linked.type = AddStandard(TypeNameOf(field.kind));
  }
  return linked;
}

void TypeCatalog::LinkAnnotations(const std::vector<Annotation>& annotations) {
  for (const Annotation& annotation : annotations) AddNamed(annotation.type_name);
}

void TypeCatalog::LinkNewTypes() {
  AddStandard(TypeNameOf(FieldKind::kString));
  for (; linked_ < types_.size(); ++linked_) {
    OutputType& type = types_[linked_];
    LinkAnnotations(type.declaration.annotations);
    for (const Field& field : type.declaration.fields) {
      type.fields.push_back(Link(field, type));
      LinkAnnotations(field.annotations);
    }
    if (type.event == nullptr) continue;
    for (const model::Setting& setting : type.event->settings) {
      AddNamed(setting.type_name);
      LinkAnnotations(setting.annotations);
    }
  }
}

void TypeCatalog::Describe(const std::vector<Annotation>& annotations, Element& parent) const {
  for (const Annotation& annotation : annotations) {
    const OutputType* const type = named_.at(annotation.type_name);
    if (type == nullptr || type->declaration.is_array) continue;
    Element& child = parent.children.emplace_back(Element{"annotation", annotation.attributes});
    child.attributes.emplace(child.attributes.begin(), "class", IdText(*type));
  }
}

Element TypeCatalog::Describe(const OutputType& type) const {
  const Declaration& declaration = type.declaration;
  Element element{"class", {{"id", IdText(type)}, {"name", declaration.name}}};
  // The JDK takes any such attribute for true, so a false one is left out.
  if (declaration.is_simple) element.attributes.emplace_back("simpleType", "true");
  if (!declaration.super_type.empty())
    element.attributes.emplace_back("superType", declaration.super_type);
  if (type.event != nullptr && type.event->name != declaration.name) {
    element.attributes.emplace_back(kTrueNameAttribute, type.event->name);
  }
  Describe(declaration.annotations, element);

  for (size_t index = 0; index < type.fields.size(); ++index) {
    const Field& field = declaration.fields[index];
    const OutputField* linked = &type.fields[index];
    Element& child = element.children.emplace_back(Element{"field", {{"name", field.name}}});
    if (linked->type != nullptr && linked->type->declaration.is_array) {
      child.attributes.emplace_back("dimension", "1");
      linked = linked->type->fields.data();
    }
    const OutputType* const string = standard_.at(TypeNameOf(FieldKind::kString));
    child.attributes.emplace_back("class",
                                  IdText(linked->type != nullptr ? *linked->type : *string));
    if (linked->is_pooled) child.attributes.emplace_back("constantPool", "true");
    const size_t from_end = type.fields.size() - index;
    if (type.event != nullptr && from_end <= type.event->fields.size()) {
      const std::string& true_name = (type.event->fields.end() - from_end)->name;
      if (true_name != field.name) child.attributes.emplace_back(kTrueNameAttribute, true_name);
    }
    Describe(field.annotations, child);
  }
  if (type.event == nullptr) return element;
  for (const model::Setting& setting : type.event->settings) {
    const OutputType* const control = named_.at(setting.type_name);
    if (control == nullptr || control->declaration.is_array) continue;
    Describe(setting.annotations,
             element.children.emplace_back(Element{"setting",
                                                   {{"name", setting.name},
                                                    {"class", IdText(*control)},
                                                    {"defaultValue", setting.default_value}}}));
  }
  return element;
}

Element TypeCatalog::Describe() const {
  Element metadata{"metadata"};
  std::unordered_set<uint64_t> described;
  for (const OutputType& type : types_) {
    if (!type.declaration.is_array && described.insert(type.ids->id).second) {
      metadata.children.push_back(Describe(type));
    }
  }
  return metadata;
}

}  // namespace tailfin::jfr
