#include "format/jfr/schema.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

#include "format/jfr/companion.hpp"
#include "format/jfr/jdk_types.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::jfr {
namespace {

using model::FieldKind;
using Shape = InputType::Shape;

struct SlotName {
  std::string_view name;
  FieldKind kind;  // kLong stands for any integer.
  Slot slot;
};

constexpr std::array<SlotName, 23> kSlotNames{{
    {"name", FieldKind::kString, Slot::kName},
    {"osName", FieldKind::kString, Slot::kOsName},
    {"osThreadId", FieldKind::kLong, Slot::kOsId},
    {"javaName", FieldKind::kString, Slot::kJavaName},
    {"javaThreadId", FieldKind::kLong, Slot::kJavaId},
    {"group", FieldKind::kValue, Slot::kGroup},
    {"virtual", FieldKind::kBool, Slot::kVirtual},
    {"isVirtual", FieldKind::kBool, Slot::kVirtual},
    {"type", FieldKind::kClass, Slot::kType},
    {"classLoader", FieldKind::kClassLoader, Slot::kClassLoader},
    {"module", FieldKind::kModule, Slot::kModule},
    {"package", FieldKind::kPackage, Slot::kPackage},
    {"version", FieldKind::kString, Slot::kVersion},
    {"location", FieldKind::kString, Slot::kLocation},
    {"exported", FieldKind::kBool, Slot::kExported},
    {"modifiers", FieldKind::kLong, Slot::kModifiers},
    {"hidden", FieldKind::kBool, Slot::kHidden},
    {"descriptor", FieldKind::kString, Slot::kDescriptor},
    {"truncated", FieldKind::kBool, Slot::kTruncated},
    {"method", FieldKind::kMethod, Slot::kMethod},
    {"lineNumber", FieldKind::kLong, Slot::kLine},
    {"bytecodeIndex", FieldKind::kLong, Slot::kBci},
    {"type", FieldKind::kString, Slot::kFrameKind},
}};

Slot SlotOf(std::string_view name, const InputField& field) {
  if (field.is_array) {
    return name == "frames" && field.type->shape == Shape::kStruct ? Slot::kFrames : Slot::kOther;
  }
  const FieldKind kind = IsInteger(field.kind) ? FieldKind::kLong : field.kind;
  for (const SlotName& known : kSlotNames) {
    if (known.name == name && known.kind == kind) return known.slot;
  }
  return Slot::kOther;
}

uint64_t Number(const std::string& text) {
  uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::string TrueName(const Element& element) {
  const std::string* const name = element.Find(kTrueNameAttribute);
  return name != nullptr ? *name : element.Get("name");
}

// Format 1.0 has another package for the same types.
std::string ModernName(const std::string& name) {
  constexpr std::string_view kOldPackage = "com.oracle.jfr.types.";
  return name.starts_with(kOldPackage) ? "jdk.types." + name.substr(kOldPackage.size()) : name;
}

std::vector<const Element*> ChildrenNamed(const Element& parent, std::string_view name) {
  std::vector<const Element*> children;
  for (const Element& child : parent.children) {
    if (child.name == name) children.push_back(&child);
  }
  return children;
}

// The JDK goes by the presence of these attributes, and Mission Control by their value.
bool IsPooled(const Element& field) {
  return field.Find("constantPool") != nullptr && field.Get("constantPool") != "false";
}
bool IsSimple(const Element& type) {
  return type.Find("simpleType") != nullptr && type.Get("simpleType") != "false";
}

bool IsPlainLong(const InputField& field) {
  return field.kind == FieldKind::kLong && !field.is_array && !field.is_pooled;
}

}  // namespace

Schema::Schema(std::string_view record) {
  Cursor in(record);
  for (int skipped = 0; skipped < 3; ++skipped) in.Varint();  // Its time, duration and id.
  const Element root = ReadElements(in);
  const std::vector<const Element*> metadata = ChildrenNamed(root, "metadata");
  if (metadata.empty()) throw Malformed("the metadata describes no types");
  AddTypes(*metadata[0]);
  for (const Element* region : ChildrenNamed(root, "region")) {
    std::istringstream pairs(region->Get(kRecordedIdsAttribute));
    for (uint64_t id = 0, recorded = 0; pairs >> id >> recorded;) recorded_ids_[id] = recorded;
  }
  PrepareActiveSettings();
  for (const Element* region : ChildrenNamed(root, "region")) {
    if (region->Find("pid") == nullptr) continue;
    std::vector<std::string> labels;
    std::istringstream lines(region->Get("labels"));
    for (std::string line; std::getline(lines, line);) labels.push_back(line);
    process_ = {static_cast<uint32_t>(Number(region->Get("pid"))),
                region->Get("process"),
                region->Get("host"),
                Number(region->Get("stream")),
                region->Get("container"),
                region->Get("settings"),
                region->Get("program"),
                static_cast<uint32_t>(Number(region->Get("parent"))),
                settings::LoadLabels(labels)};
  }
}

void Schema::AddTypes(const Element& metadata) {
  const std::vector<const Element*> elements = ChildrenNamed(metadata, "class");
  types_.resize(elements.size());
  for (size_t index = 0; index < types_.size(); ++index) {
    InputType& type = types_[index];
    type.id = Number(elements[index]->Get("id"));
    type.index = index;
    type.name = elements[index]->Get("name");
    if (elements[index]->Get("superType").empty()) type.name = ModernName(type.name);
    by_id_[type.id] = &type;
    if (elements[index]->Get("superType") == kEventSuperType) {
      type.shape = Shape::kEvent;
      continue;
    }
    type.kind = KindOfTypeName(type.name).value_or(FieldKind::kValue);
    if (type.kind < FieldKind::kString) type.shape = Shape::kPrimitive;
    if (type.kind == FieldKind::kString) type.shape = Shape::kString;
    if (type.shape != Shape::kStruct) continue;
    // Fields name their declarations, so two types of one name must be told apart.
    while (declaration_by_name_.contains(type.name)) type.name += '_' + std::to_string(index);
    declaration_by_name_[type.name] = type.declaration = declarations_.Add({});
  }
  FindWrappers(elements);
  for (InputType& type : types_) {
    if (type.shape == Shape::kEvent) DescribeEvent(*elements[type.index], type);
    if (type.declaration != model::kNone) DescribeStruct(*elements[type.index], type);
  }
}

// The model keeps only the types that have events, and jdk.ActiveSetting refers to the others too.
void Schema::PrepareActiveSettings() {
  std::string names;
  for (const InputType& type : types_) {
    if (type.shape == Shape::kEvent && type.copies_of == nullptr)
      names += std::to_string(type.id) + ' ' + type.name + '\n';
  }
  // Of two lines for one id, the later counts.
  for (const auto& [id, recorded] : recorded_ids_) {
    if (const InputType* const type = Find(id))
      names += std::to_string(recorded) + ' ' + type->name + '\n';
  }
  for (InputType& type : types_) {
    if (type.event.name != kActiveSettingName) continue;
    if ((copied_text_ += names.size()) > kMaxMetadataText)
      throw Malformed("the metadata is larger than Tailfin allows");
    model::AddFact(kTypeNamesFact, names, type.event);
    const auto id = type.event.FindField("id");
    for (InputField& field : type.fields) {
      if (id && field.column == model::kFirstField + *id && IsPlainLong(field))
        field.recorded_ids = &recorded_ids_;
    }
  }
}

void Schema::MakeCompanion(const Element& element, InputType& type) {
  type.copies_of = Find(Number(element.Get(kCopiesOfAttribute)));
  if (type.copies_of == nullptr || type.copies_of->shape != Shape::kEvent ||
      type.copies_of == &type)
    throw Malformed("the metadata uses a type that it lacks");
  types_[type.copies_of->index].has_companion = true;
  type.is_added = element.Find(kAddedAttribute) != nullptr;
  type.event.trace_id = type.copies_of->id;
  for (model::Annotation& annotation : type.event.annotations) {
    for (auto& [key, label] : annotation.attributes) {
      if (annotation.type_name == "jdk.jfr.Label" && label.ends_with(kCompanionLabelSuffix))
        label.resize(label.size() - kCompanionLabelSuffix.size());
    }
  }
}

// A wrapper, such as a symbol or a thread state, stands for its one string.
void Schema::FindWrappers(const std::vector<const Element*>& elements) {
  for (InputType& type : types_) {
    const Element& element = *elements[type.index];
    const std::vector<const Element*> fields = ChildrenNamed(element, "field");
    const bool is_simple =
        IsSimple(element) || type.name == kSymbolType || type.name == kFrameTypeType;
    if (type.shape == Shape::kStruct && type.kind == FieldKind::kValue && is_simple &&
        fields.size() == 1 && TypeOf(*fields[0]).shape == Shape::kString &&
        Number(fields[0]->Get("dimension")) == 0) {
      type.shape = Shape::kWrapper;
      type.kind = FieldKind::kString;
    }
  }
}

void Schema::DescribeEvent(const Element& element, InputType& type) {
  model::EventType& event = type.event;
  event.name = TrueName(element);
  if (event.name.empty()) event.name = "[unknown]";
  event.trace_id = type.id;
  event.annotations = AnnotationsOf(element);
  std::vector<const Element*> fields = ChildrenNamed(element, "field");
  if (element.Find(kCopiesOfAttribute) != nullptr && !fields.empty()) {
    MakeCompanion(element, type);
    fields.pop_back();
  }
  event.label = AnnotationValue(event.annotations, "jdk.jfr.Label");
  if (fields.size() > kMaxFieldsPerType)
    throw Malformed("a type has more fields than Tailfin allows");
  const bool has_event_thread = std::any_of(fields.begin(), fields.end(), [](const Element* field) {
    return field->Get("name") == "eventThread";
  });
  for (const Element* child : fields) {
    InputField& field = type.fields.emplace_back();
    model::Field described = Describe(*child, field);
    const std::string name = child->Get("name");
    if (const std::string* const place = child->Find(kSharedAttribute))
      field.shared = Number(*place);
    // The JDK takes the first two by their place, and counts them in ticks whatever they say.
    if (type.fields.size() == 1 && IsPlainLong(field)) {
      field.slot = Slot::kStart;
      field.scale = {model::Unit::kTimestamp};
    } else if (type.fields.size() == 2 && type.fields[0].slot == Slot::kStart &&
               name == "duration" && IsPlainLong(field)) {
      field.slot = Slot::kDuration;
      field.scale = {model::Unit::kNanoseconds};
      event.has_duration = true;
    } else if (described.kind == FieldKind::kThread && event.thread_field.empty() &&
               name == (has_event_thread ? "eventThread" : "sampledThread")) {
      field.slot = Slot::kThread;
      event.thread_field = name;
    } else if (described.kind == FieldKind::kStack && !event.has_stack && name == "stackTrace") {
      field.slot = Slot::kStack;
      event.has_stack = true;
    }
    const bool is_own = field.slot == Slot::kOther;
    field.column = is_own ? model::kFirstField + event.fields.size()
                          : static_cast<size_t>(field.slot) - static_cast<size_t>(Slot::kStart);
    (is_own ? event.fields : event.standard_fields).push_back(std::move(described));
  }
  for (const Element* setting : ChildrenNamed(element, "setting")) {
    event.settings.push_back({setting->Get("name"), TypeOf(*setting).name,
                              setting->Get("defaultValue"), AnnotationsOf(*setting)});
  }
  for (const auto& [key, value] : element.attributes) {
    if (key.starts_with(kFactAttribute))
      model::AddFact(key.substr(kFactAttribute.size()), value, event);
  }
}

void Schema::DescribeStruct(const Element& element, InputType& type) {
  model::Declaration declaration{.name = type.name,
                                 .super_type = element.Get("superType"),
                                 .is_simple = IsSimple(element) || type.shape == Shape::kWrapper,
                                 .annotations = AnnotationsOf(element)};
  for (const Element* child : ChildrenNamed(element, "field")) {
    if (type.fields.size() == kMaxFieldsPerType)
      throw Malformed("a type has more fields than Tailfin allows");
    InputField& field = type.fields.emplace_back();
    declaration.fields.push_back(Describe(*child, field));
    field.slot = SlotOf(declaration.fields.back().name, field);
    field.is_padding = !declaration.is_simple && child->Find(kPaddingAttribute) != nullptr;
    if (field.is_padding) declaration.fields.pop_back();
  }
  declarations_[type.declaration] = std::move(declaration);
}

model::Field Schema::Describe(const Element& element, InputField& field) {
  const InputType& type = TypeOf(element);
  field.type = &type;
  field.is_pooled = IsPooled(element);
  field.is_array = Number(element.Get("dimension")) != 0;
  if (type.shape == Shape::kEvent) throw Malformed("a field has an event for its type");
  // The model's own constants are known by their keys; one that lies inline is a plain structure.
  field.kind = type.shape == Shape::kStruct && !field.is_pooled ? FieldKind::kValue : type.kind;

  model::Field described{
      .name = TrueName(element), .kind = field.kind, .annotations = AnnotationsOf(element)};
  described.label = AnnotationValue(described.annotations, "jdk.jfr.Label");
  described.is_unsigned = field.is_unsigned =
      IsInteger(field.kind) && FindAnnotation(described.annotations, "jdk.jfr.Unsigned") != nullptr;
  if (type.declaration != model::kNone) {
    described.type_name = type.name;
    described.is_pooled = field.is_pooled;
  }
  if (field.is_array) {
    const std::string name =
        (field.is_unsigned ? "unsigned " : "") + type.name + (field.is_pooled ? "*[]" : "[]");
    model::Id& id = declaration_by_name_[name];
    if (id == model::kNone) {
      id = declarations_.Add({.name = name,
                              .is_array = true,
                              .fields = {{"", field.kind, model::Unit::kNone, field.is_unsigned, "",
                                          described.type_name, described.is_pooled}}});
    }
    if (!declarations_[id].is_array) throw Malformed("a type has the name of an array");
    field.array_declaration = id;
    return {described.name, FieldKind::kValue,    model::Unit::kNone, false, described.label, name,
            false,          described.annotations};
  }
  if (type.shape == Shape::kPrimitive) described.unit = UnitOf(described.annotations);
  if (IsInteger(field.kind)) field.scale = TimeScaleOf(described.annotations);
  if (field.scale.unit != model::Unit::kNone) {
    described.unit = field.scale.unit;
    described.is_unsigned = false;
    // Ticks become nanoseconds for good, which may need more room.
    if (field.scale.nanos_per_step == 0) described.kind = FieldKind::kLong;
  }
  return described;
}

std::vector<model::Annotation> Schema::AnnotationsOf(const Element& element) {
  std::vector<model::Annotation> annotations;
  for (const Element* child : ChildrenNamed(element, "annotation")) {
    if (Find(Number(child->Get("class"))) == nullptr) continue;
    annotations.push_back({TypeOf(*child).name, child->attributes});
    std::erase_if(annotations.back().attributes,
                  [](const auto& pair) { return pair.first == "class"; });
  }
  return annotations;
}

const InputType& Schema::TypeOf(const Element& element) {
  const InputType* const type = Find(Number(element.Get("class")));
  if (type == nullptr) throw Malformed("the metadata uses a type that it lacks");
  if ((copied_text_ += type->name.size()) > kMaxMetadataText) {
    throw Malformed("the metadata is larger than Tailfin allows");
  }
  return *type;
}

void Skip(const InputType& type, Cursor& in, int depth) {
  if (type.shape == Shape::kPrimitive) {
    const size_t size = FixedSizeOf(type.kind);
    size == 0 ? void(in.Varint()) : void(in.Bytes(size));
  } else if (type.shape == Shape::kString) {
    const auto tag = static_cast<StringTag>(in.Byte());
    std::string spare;
    if (tag == StringTag::kPooled) in.Varint();
    if (tag != StringTag::kPooled && tag != StringTag::kNull) in.Text(tag, spare);
  } else {
    CheckNesting(type, depth);
    for (const InputField& field : type.fields) Skip(field, in, depth);
  }
}

void Skip(const InputField& field, Cursor& in, int depth) {
  for (size_t count = field.is_array ? in.Count() : 1; count > 0; --count) {
    field.is_pooled ? void(in.Varint()) : Skip(*field.type, in, depth + 1);
  }
}

}  // namespace tailfin::jfr
