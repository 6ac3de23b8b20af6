// The types of a chunk that is being written.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "format/jfr/element.hpp"
#include "format/jfr/vocabulary.hpp"

namespace tailfin::jfr {

// What lasts from chunk to chunk of one file. The JDK carries types and constants over into the
// next chunk, so a type id or a key must never get a second meaning.
class FileIds {
 public:
  struct Entry {
    uint64_t id = 0;
    uint64_t last_key = 0;
    std::unordered_map<size_t, uint64_t> key_of_identity = {};  // By its hash.
  };

  // The same for the same `description`, and `wanted` if that is free.
  Entry& Of(const std::string& description, uint64_t wanted);

 private:
  std::unordered_map<std::string, Entry> entries_;
  std::unordered_set<uint64_t> taken_;
  uint64_t next_id_ = 12000;  // Above the JDK's own, and still two bytes.
};

struct OutputType;

struct OutputField {
  model::FieldKind kind = model::FieldKind::kLong;
  TimeScale scale = {};
  OutputType* type = nullptr;  // Null if its declaration was lost; it is then a null string.
  bool is_pooled = false;
};

struct OutputType {
  model::Declaration declaration;  // With every annotation spelled out.
  const model::EventType* event = nullptr;
  model::Id source = model::kNone;  // In the chunk's table of declarations.
  FileIds::Entry* ids = nullptr;
  std::vector<OutputField> fields = {};

  // Its constants in the chunk.
  Encoder pool = {};
  size_t pool_entries = 0;
  std::unordered_map<std::string_view, uint64_t> key_of_text = {};
  std::unordered_set<uint64_t> lasting_keys = {};
};

// Makes each type on first use, and all that it needs.
class TypeCatalog {
 public:
  TypeCatalog(const model::Constants& constants, FileIds& ids);

  // Its fields are the start, those of duration, thread and stack that it has, and then its own.
  OutputType& Event(model::Id type);
  // `name` is one of StandardDeclarations.
  OutputType& Standard(std::string_view name);
  // After the last event. Adds the types without which `jfr view` refuses to show those in use.
  void AddCompanions();

  // The element "metadata".
  Element Describe() const;
  const std::deque<OutputType>& types() const { return types_; }

 private:
  OutputType& Add(model::Declaration declaration, const model::EventType* event, model::Id source);
  OutputType* AddStandard(std::string_view name);
  OutputType* AddDeclared(std::string_view name);
  OutputType* AddNamed(std::string_view name);
  OutputField Link(const model::Field& field, const OutputType& owner);
  void LinkAnnotations(const std::vector<model::Annotation>& annotations);
  void LinkNewTypes();
  Element Describe(const OutputType& type) const;
  void Describe(const std::vector<model::Annotation>& annotations, Element& parent) const;

  const model::Constants& constants_;
  FileIds& ids_;
  std::unordered_map<std::string_view, model::Id> declaration_by_name_;
  std::deque<OutputType> types_;
  size_t linked_ = 0;
  std::vector<OutputType*> events_, declared_;
  std::map<std::string_view, OutputType*> standard_;
  std::map<std::string, OutputType*, std::less<>> named_;  // Annotations and settings.
};

}  // namespace tailfin::jfr
