#include "format/jfr/vocabulary.hpp"

#include <algorithm>
#include <array>

namespace tailfin::jfr {
namespace {

using model::Annotation;
using model::Declaration;
using model::Field;
using model::FieldKind;

// In the order of FieldKind.
constexpr std::array<std::string_view, 16> kTypeNames{"boolean",
                                                      "byte",
                                                      "short",
                                                      "char",
                                                      "int",
                                                      "long",
                                                      "float",
                                                      "double",
                                                      "java.lang.String",
                                                      "java.lang.Thread",
                                                      "jdk.types.StackTrace",
                                                      "java.lang.Class",
                                                      "jdk.types.Method",
                                                      "jdk.types.ClassLoader",
                                                      "jdk.types.Module",
                                                      "jdk.types.Package"};

// In the order of FrameKind.
constexpr std::array<std::string_view, 10> kFrameKindNames{
    "Java", "Interpreted", "JIT compiled", "Inlined", "Native",
    "C++",  "Kernel",      "Python",       "Go",      "JavaScript"};

template <class Enum, size_t N>
std::optional<Enum> FindName(const std::array<std::string_view, N>& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

Field Plain(const char* name, FieldKind kind, const char* label = "") {
  return {.name = name, .kind = kind, .label = label};
}

Field Named(const char* name, FieldKind kind, std::string_view type, bool pooled,
            const char* label) {
  return {.name = name,
          .kind = kind,
          .label = label,
          .type_name = std::string(type),
          .is_pooled = pooled};
}

Field Symbol(const char* name, const char* label) {
  return Named(name, FieldKind::kString, kSymbolType, true, label);
}

Declaration Struct(std::string_view name, std::vector<Field> fields) {
  return {.name = std::string(name), .fields = std::move(fields)};
}

Declaration Wrapper(std::string_view name, const char* field) {
  return {
      .name = std::string(name), .is_simple = true, .fields = {Plain(field, FieldKind::kString)}};
}

Declaration Array(const char* name, const Field& element) {
  return {.name = name, .is_array = true, .fields = {element}};
}

Declaration AnnotationType(const char* name, bool is_content_type, std::vector<Field> fields) {
  Declaration type{
      .name = name, .super_type = std::string(kAnnotationSuperType), .fields = std::move(fields)};
  if (is_content_type) type.annotations.push_back({"jdk.jfr.ContentType"});
  return type;
}

std::vector<Declaration> MakeStandardDeclarations() {
  using K = FieldKind;
  const Field text = Plain("value", K::kString);
  std::vector<Declaration> all{
      Wrapper(kSymbolType, "string"),
      Wrapper(kFrameTypeType, "description"),
      Wrapper(kThreadStateType, "name"),
      Wrapper("jdk.types.GCName", "name"),
      Wrapper("jdk.types.GCCause", "cause"),
      Wrapper("jdk.types.GCWhen", "when"),
      Wrapper("jdk.types.FlagValueOrigin", "origin"),
      Struct(kThreadGroupType, {Named("parent", K::kValue, kThreadGroupType, true, "Parent"),
                                Plain("name", K::kString, "Name")}),
      Struct(TypeNameOf(K::kThread),
             {Plain("osName", K::kString, "OS Thread Name"),
              Plain("osThreadId", K::kLong, "OS Thread Id"),
              Plain("javaName", K::kString, "Java Thread Name"),
              Plain("javaThreadId", K::kLong, "Java Thread Id"),
              Named("group", K::kValue, kThreadGroupType, true, "Java Thread Group"),
              Plain("virtual", K::kBool, "Virtual Thread")}),
      Struct(TypeNameOf(K::kClassLoader),
             {Plain("type", K::kClass, "Type"), Symbol("name", "Name")}),
      Struct(TypeNameOf(K::kModule),
             {Symbol("name", "Name"), Symbol("version", "Version"), Symbol("location", "Location"),
              Plain("classLoader", K::kClassLoader, "Class Loader")}),
      Struct(TypeNameOf(K::kPackage),
             {Symbol("name", "Name"), Plain("module", K::kModule, "Module"),
              Plain("exported", K::kBool, "Exported")}),
      Struct(TypeNameOf(K::kClass),
             {Plain("classLoader", K::kClassLoader, "Class Loader"), Symbol("name", "Name"),
              Plain("package", K::kPackage, "Package"), Plain("modifiers", K::kInt, "Modifiers"),
              Plain("hidden", K::kBool, "Hidden")}),
      Struct(TypeNameOf(K::kMethod),
             {Plain("type", K::kClass, "Type"), Symbol("name", "Name"),
              Symbol("descriptor", "Descriptor"), Plain("modifiers", K::kInt, "Modifiers"),
              Plain("hidden", K::kBool, "Hidden")}),
      Struct(kStackFrameType,
             {Plain("method", K::kMethod, "Method"), Plain("lineNumber", K::kInt, "Line Number"),
              Plain("bytecodeIndex", K::kInt, "Bytecode Index"),
              Named("type", K::kString, kFrameTypeType, true, "Frame Type")}),
      Array("[frames]", Named("", K::kValue, kStackFrameType, false, "")),
      Struct(TypeNameOf(K::kStack), {Plain("truncated", K::kBool, "Truncated"),
                                     Named("frames", K::kValue, "[frames]", false, "Frames")}),
      Array("[strings]", text),
      AnnotationType("jdk.jfr.ContentType", false, {}),
      AnnotationType("jdk.jfr.Name", false, {text}),
      AnnotationType("jdk.jfr.Label", false, {text}),
      AnnotationType("jdk.jfr.Category", false,
                     {Named("value", K::kValue, "[strings]", false, "")}),
      AnnotationType("jdk.jfr.Timestamp", true, {text}),
      AnnotationType("jdk.jfr.Timespan", true, {text}),
      AnnotationType("jdk.jfr.DataAmount", true, {text}),
      AnnotationType("jdk.jfr.Percentage", true, {}),
      AnnotationType("jdk.jfr.Unsigned", true, {}),
      AnnotationType("jdk.jfr.Frequency", true, {}),
      AnnotationType("jdk.jfr.MemoryAddress", true, {}),
      AnnotationType("jdk.jfr.BooleanFlag", true, {}),
      AnnotationType("jdk.jfr.Description", false, {text}),
      AnnotationType("jdk.jfr.Experimental", false, {}),
  };
  for (size_t kind = 0; kind <= static_cast<size_t>(K::kString); ++kind) {
    all.push_back(Struct(kTypeNames.at(kind), {}));
  }
  return all;
}

}  // namespace

std::string_view TypeNameOf(FieldKind kind) { return kTypeNames.at(static_cast<size_t>(kind)); }

std::optional<FieldKind> KindOfTypeName(std::string_view name) {
  return FindName<FieldKind>(kTypeNames, name);
}

std::string_view NameOfFrameKind(model::FrameKind kind) {
  return kFrameKindNames.at(static_cast<size_t>(kind));
}

std::optional<model::FrameKind> FrameKindOfName(std::string_view name) {
  return FindName<model::FrameKind>(kFrameKindNames, name);
}

const Annotation* FindAnnotation(const std::vector<Annotation>& annotations,
                                 std::string_view type_name) {
  for (const Annotation& annotation : annotations) {
    if (annotation.type_name == type_name) return &annotation;
  }
  return nullptr;
}

std::string AnnotationValue(const std::vector<Annotation>& annotations,
                            std::string_view type_name) {
  if (const Annotation* const annotation = FindAnnotation(annotations, type_name)) {
    for (const auto& [key, value] : annotation->attributes) {
      if (key == "value") return value;
    }
  }
  return {};
}

model::Unit UnitOf(const std::vector<Annotation>& annotations) {
  if (FindAnnotation(annotations, "jdk.jfr.Percentage") != nullptr) return model::Unit::kFraction;
  const bool is_amount = FindAnnotation(annotations, "jdk.jfr.DataAmount") != nullptr &&
                         AnnotationValue(annotations, "jdk.jfr.DataAmount") != "BITS";
  // With a frequency it is bytes a second.
  const bool is_rate = FindAnnotation(annotations, "jdk.jfr.Frequency") != nullptr;
  return is_amount && !is_rate ? model::Unit::kBytes : model::Unit::kNone;
}

TimeScale TimeScaleOf(const std::vector<Annotation>& annotations) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 5> kSteps{
      {{"TICKS", 0},
       {"NANOSECONDS", 1},
       {"MICROSECONDS", 1000},
       {"MILLISECONDS", model::kMillisecond},
       {"SECONDS", model::kSecond}}};
  const std::string span = AnnotationValue(annotations, "jdk.jfr.Timespan");
  const std::string stamp = AnnotationValue(annotations, "jdk.jfr.Timestamp");
  for (const auto& [name, nanos] : kSteps) {
    if (span == name) return {model::Unit::kNanoseconds, nanos};
    if (stamp.starts_with(name)) return {model::Unit::kTimestamp, nanos};
  }
  return {};
}

const std::vector<Declaration>& StandardDeclarations() {
  static const std::vector<Declaration> declarations = MakeStandardDeclarations();
  return declarations;
}

}  // namespace tailfin::jfr
