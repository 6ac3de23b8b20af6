// The types of a chunk that is being written.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "format/jfr/event_declaration.hpp"
#include "format/jfr/file_types.hpp"

namespace tailfin::jfr {

using Attributes = std::vector<std::pair<std::string, std::string>>;

struct OutputType;

struct OutputField {
  model::FieldKind kind = model::FieldKind::kLong;
  TimeScale scale = {};
  OutputType* type = nullptr;  // Null if its declaration was lost; it is then a null string.
  bool is_pooled = false;
  bool keeps_text_inline = false;  // However long it is.
};

struct OutputType {
  model::Declaration declaration;  // With every annotation spelled out.
  const model::EventType* event = nullptr;
  model::Id source = model::kNone;  // In the chunk's table of declarations.
  FileTypes::Ids* ids = nullptr;
  bool is_standard = false;
  std::vector<OutputField> fields = {};
  // If the source lacks some of the JDK's fields: where its values have each field.
  std::vector<std::optional<size_t>> cell_of_field = {};
  // For the metadata, beyond what the JDK defines.
  Attributes attributes = {};
  std::vector<Attributes> field_attributes = {};

  // Its constants in the chunk.
  Encoder pool = {};
  size_t pool_entries = 0;
  std::unordered_map<std::string_view, uint64_t> key_of_text = {};
  std::unordered_set<uint64_t> lasting_keys = {};
};

// Makes each type on first use, and all that it needs.
class TypeCatalog {
 public:
  TypeCatalog(const model::Constants& constants, FileTypes& file);

  // `type` outlives the catalog.
  OutputType& AddEvent(const model::EventType& type, EventDeclaration event, FileTypes::Ids& ids);
  // `name` is one of StandardDeclarations.
  OutputType& Standard(std::string_view name);

  // The element "metadata".
  Element Describe() const;
  const std::deque<OutputType>& types() const { return types_; }

 private:
  OutputType& Add(model::Declaration declaration, FileTypes::Ids* ids = nullptr);
  OutputType& AddPadded(const model::Declaration& declaration);
  OutputType* AddStandard(std::string_view name);
  OutputType* AddDeclared(std::string_view name);
  OutputType* AddNamed(std::string_view name);
  OutputField Link(const model::Field& field, const OutputType& owner);
  void LinkAnnotations(const std::vector<model::Annotation>& annotations);
  void LinkNewTypes();
  Element Describe(const OutputType& type) const;
  void Describe(const std::vector<model::Annotation>& annotations, Element& parent) const;

  const model::Constants& constants_;
  FileTypes& file_;
  std::unordered_map<std::string_view, model::Id> declaration_by_name_;
  std::deque<OutputType> types_;
  size_t linked_ = 0;
  std::map<std::string, OutputType*, std::less<>> declared_;
  std::map<std::string_view, OutputType*> standard_;
  std::map<std::string, OutputType*, std::less<>> named_;  // Annotations and settings.
};

}  // namespace tailfin::jfr
