#include "format/jfr/type_catalog.hpp"

#include <algorithm>

#include "format/jfr/companion.hpp"
#include "format/jfr/jdk_types.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::jfr {
namespace {

using model::Annotation;
using model::Declaration;
using model::Field;
using model::FieldKind;
using model::Id;
using model::Unit;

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

std::string IdText(const OutputType& type) { return std::to_string(type.ids->id); }

}  // namespace

TypeCatalog::TypeCatalog(const model::Constants& constants, FileTypes& file)
    : constants_(constants), file_(file) {
  for (Id id = 1; id <= constants.declarations.count(); ++id) {
    declaration_by_name_.emplace(constants.declarations[id].name, id);
  }
  // Pyroscope's parser refuses a chunk that lacks one of these, or a type that they use.
  for (const FieldKind kind :
       {FieldKind::kShort, FieldKind::kFloat, FieldKind::kThread, FieldKind::kStack})
    AddStandard(TypeNameOf(kind));
  Standard(kThreadStateType);
}

OutputType& TypeCatalog::AddEvent(const model::EventType& type, EventDeclaration event,
                                  FileTypes::Ids& ids) {
  OutputType& added = Add(std::move(event.declaration), &ids);
  added.event = &type;
  if (type.name != added.declaration.name)
    added.attributes.emplace_back(kTrueNameAttribute, type.name);
  for (const model::Setting& fact : type.settings) {
    if (model::IsFact(fact) && fact.name != kTypeNamesFact)
      added.attributes.emplace_back(std::string(kFactAttribute) + fact.name, fact.default_value);
  }
  for (size_t index = 0; index < event.columns.size(); ++index) {
    if (event.columns[index] < model::kFirstField) continue;
    const std::string& name = type.fields[event.columns[index] - model::kFirstField].name;
    if (name != added.declaration.fields[index].name)
      added.field_attributes[index].emplace_back(kTrueNameAttribute, name);
  }
  LinkNewTypes();
  // Pyroscope's parser reads these events, and knows no pooled strings.
  for (OutputField& field : added.fields) field.keeps_text_inline = type.name == kActiveSettingName;
  return added;
}

OutputType& TypeCatalog::Standard(std::string_view name) {
  OutputType& type = *AddStandard(name);
  LinkNewTypes();
  return type;
}

OutputType& TypeCatalog::Add(Declaration declaration, FileTypes::Ids* ids) {
  for (Field& field : declaration.fields) SpellOutAnnotations(field);
  if (ids == nullptr) ids = &file_.IdsOf(Description(declaration));
  OutputType& type =
      types_.emplace_back(OutputType{.declaration = std::move(declaration), .ids = ids});
  type.field_attributes.resize(type.declaration.fields.size());
  return type;
}

// A structure that has only some of the JDK's fields gets the rest, which Mission Control needs.
OutputType& TypeCatalog::AddPadded(const Declaration& declaration) {
  const Declaration* const jdk = FindJdkStruct(declaration.name);
  if (jdk == nullptr || declaration.is_array || declaration.is_simple ||
      declaration.fields.size() >= jdk->fields.size()) {
    return Add(declaration);
  }
  Declaration padded = declaration;
  padded.fields.clear();
  std::vector<std::optional<size_t>> cells;
  size_t next = 0;
  for (const Field& field : jdk->fields) {
    const bool has_it =
        next < declaration.fields.size() && declaration.fields[next].name == field.name;
    padded.fields.push_back(has_it ? declaration.fields[next] : field);
    cells.push_back(has_it ? std::optional(next++) : std::nullopt);
  }
  if (next != declaration.fields.size()) return Add(declaration);
  OutputType& type = Add(std::move(padded));
  for (size_t index = 0; index < cells.size(); ++index) {
    if (!cells[index]) type.field_attributes[index].emplace_back(kPaddingAttribute, "true");
  }
  type.cell_of_field = std::move(cells);
  return type;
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
  type = &Add(std::move(merged));
  type->is_standard = true;
  return type;
}

OutputType* TypeCatalog::AddDeclared(std::string_view name) {
  if (const auto found = declared_.find(name); found != declared_.end()) return found->second;
  OutputType* type = nullptr;
  if (const auto own = declaration_by_name_.find(name); own != declaration_by_name_.end()) {
    type = &AddPadded(constants_.declarations[own->second]);
    type->source = own->second;
    file_.Remember(type->declaration);
  } else if (const Declaration* const known = file_.Recall(name)) {
    type = &Add(*known);
  }
  return declared_[std::string(name)] = type;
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
    const bool is_ours = owner.is_standard;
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
      if (model::IsFact(setting)) continue;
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
  element.attributes.insert(element.attributes.end(), type.attributes.begin(),
                            type.attributes.end());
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
    for (const auto& attribute : type.field_attributes[index])
      child.attributes.push_back(attribute);
    Describe(field.annotations, child);
  }
  if (type.event == nullptr) return element;
  for (const model::Setting& setting : type.event->settings) {
    if (model::IsFact(setting)) continue;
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
