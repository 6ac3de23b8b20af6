// A chunk's metadata, made ready for reading its values.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/jfr/element.hpp"
#include "format/jfr/vocabulary.hpp"

namespace tailfin::jfr {

inline constexpr size_t kMaxFieldsPerType = 4096;

// What a field means to the model, where that has a type of its own for the field's owner.
enum class Slot : uint8_t {
  kOther,
  // Of an event, in the order of its columns.
  kStart,
  kDuration,
  kThread,
  kStack,
  kName,
  kOsName,
  kOsId,
  kJavaName,
  kJavaId,
  kGroup,
  kVirtual,
  kType,
  kClassLoader,
  kModule,
  kPackage,
  kVersion,
  kLocation,
  kExported,
  kModifiers,
  kHidden,
  kDescriptor,
  kTruncated,
  kFrames,
  kMethod,
  kLine,
  kBci,
  kFrameKind,
  kCount,
};

struct InputType;

struct InputField {
  const InputType* type = nullptr;
  bool is_pooled = false;
  bool is_array = false;
  bool is_unsigned = false;
  // Of the cell that it gives, or that each element gives.
  model::FieldKind kind = model::FieldKind::kValue;
  TimeScale scale = {};
  Slot slot = Slot::kOther;
  size_t column = 0;  // In the table of an event.
  model::Id array_declaration = model::kNone;
  // companion.hpp explains these.
  std::optional<size_t> shared;
  bool is_padding = false;
  const std::map<uint64_t, uint64_t>* recorded_ids = nullptr;
};

struct InputType {
  enum class Shape : uint8_t { kPrimitive, kString, kWrapper, kStruct, kEvent };

  uint64_t id = 0;
  size_t index = 0;  // In the schema.
  std::string name;
  Shape shape = Shape::kStruct;
  model::FieldKind kind = model::FieldKind::kValue;
  std::vector<InputField> fields;
  model::Id declaration = model::kNone;
  model::EventType event;
  // companion.hpp explains these. A companion's `fields` lack the number of copies.
  const InputType* copies_of = nullptr;
  bool has_companion = false;
  bool is_added = false;
};

class Schema {
 public:
  // `record` is a metadata record after its type id. Throws Malformed.
  explicit Schema(std::string_view record);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  // Null if there is none.
  const InputType* Find(uint64_t id) const {
    const auto found = by_id_.find(id);
    return found != by_id_.end() ? found->second : nullptr;
  }
  const std::vector<InputType>& types() const { return types_; }
  const model::Table<model::Declaration>& declarations() const { return declarations_; }
  // Only a file that Tailfin wrote names its process here.
  const std::optional<model::Process>& process() const { return process_; }

 private:
  void AddTypes(const Element& metadata);
  void FindWrappers(const std::vector<const Element*>& elements);
  void DescribeEvent(const Element& element, InputType& type);
  void MakeCompanion(const Element& element, InputType& type);
  void PrepareActiveSettings();
  void DescribeStruct(const Element& element, InputType& type);
  model::Field Describe(const Element& element, InputField& field);
  std::vector<model::Annotation> AnnotationsOf(const Element& element);
  const InputType& TypeOf(const Element& element);

  std::vector<InputType> types_;
  std::unordered_map<uint64_t, const InputType*> by_id_;
  model::Table<model::Declaration> declarations_;
  std::unordered_map<std::string, model::Id> declaration_by_name_;
  std::optional<model::Process> process_;
  std::map<uint64_t, uint64_t> recorded_ids_;
  size_t copied_text_ = 0;
};

// The bytes that a primitive takes; 0 for a varint.
inline size_t FixedSizeOf(model::FieldKind kind) {
  if (kind == model::FieldKind::kFloat) return 4;
  if (kind == model::FieldKind::kDouble) return 8;
  return kind <= model::FieldKind::kByte ? 1 : 0;
}

// With these two rules, reading takes time in proportion to the bytes read.
inline void CheckNesting(const InputType& type, int depth) {
  if (depth > kMaxNesting) throw Malformed("values are nested more deeply than Tailfin allows");
  if (depth > 0 && type.fields.empty()) throw Malformed("a value has no content");
}

// Passes over one value of `type` as it lies in a pool or inline. Throws Malformed.
void Skip(const InputType& type, Cursor& in, int depth = 0);
void Skip(const InputField& field, Cursor& in, int depth);

}  // namespace tailfin::jfr
