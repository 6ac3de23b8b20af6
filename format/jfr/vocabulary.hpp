// The names by which the JDK knows what the model has types of its own for.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::jfr {

inline constexpr std::string_view kEventSuperType = "jdk.jfr.Event";
inline constexpr std::string_view kAnnotationSuperType = "java.lang.annotation.Annotation";
inline constexpr std::string_view kSymbolType = "jdk.types.Symbol";
inline constexpr std::string_view kFrameTypeType = "jdk.types.FrameType";
inline constexpr std::string_view kThreadStateType = "jdk.types.ThreadState";
inline constexpr std::string_view kThreadGroupType = "jdk.types.ThreadGroup";
inline constexpr std::string_view kStackFrameType = "jdk.types.StackFrame";

// An attribute of a class or field whose own name the JDK would refuse. Other readers ignore it.
inline constexpr std::string_view kTrueNameAttribute = "tailfinName";

// The descriptor that marks a native function, as async-profiler has it.
inline constexpr std::string_view kNativeDescriptor = "()L;";
inline constexpr std::string_view kKernelDescriptor = "(Lk;)L;";

// "long", "java.lang.Thread"; not for kValue.
std::string_view TypeNameOf(model::FieldKind kind);
std::optional<model::FieldKind> KindOfTypeName(std::string_view name);

inline bool IsInteger(model::FieldKind kind) {
  return kind != model::FieldKind::kBool && kind != model::FieldKind::kChar &&
         kind <= model::FieldKind::kLong;
}

std::string_view NameOfFrameKind(model::FrameKind kind);
std::optional<model::FrameKind> FrameKindOfName(std::string_view name);

inline model::Annotation WithValue(const char* type_name, std::string value) {
  return {type_name, {{"value", std::move(value)}}};
}

// Mission Control takes a class whose name begins with a bracket for an array, and throws on one
// such as "[vdso]". No class of Java's has a bracket after an underscore.
inline std::string EscapeClassName(std::string name) {
  const bool is_array =
      name.size() > 1 && std::string_view("[ZBCSIJFDL").find(name[1]) != std::string_view::npos;
  if (name.starts_with('[') && !is_array) name.insert(0, "_");
  return name;
}
inline std::string UnescapeClassName(std::string name) {
  if (name.starts_with("_[")) name.erase(0, 1);
  return name;
}

// For a type that jdk.ActiveSetting gives by an id which nothing explains.
inline std::string UnnamedTypeName(uint64_t id) {
  return "tailfin.UnnamedType" + std::to_string(id);
}

// Null if there is none.
const model::Annotation* FindAnnotation(const std::vector<model::Annotation>& annotations,
                                        std::string_view type_name);
// Empty if there is none.
std::string AnnotationValue(const std::vector<model::Annotation>& annotations,
                            std::string_view type_name);

// What a field's number means, unless it is a time.
model::Unit UnitOf(const std::vector<model::Annotation>& annotations);

// What a field's number means as a time.
struct TimeScale {
  model::Unit unit = model::Unit::kNone;
  int64_t nanos_per_step = 0;  // 0 for ticks.
  bool operator==(const TimeScale&) const = default;
};
// In the files that we write a tick is a nanosecond, so the two are the same for a span.
inline TimeScale WrittenScale(TimeScale scale) {
  if (scale.unit == model::Unit::kNanoseconds && scale.nanos_per_step == 0)
    scale.nanos_per_step = 1;
  return scale;
}
TimeScale TimeScaleOf(const std::vector<model::Annotation>& annotations);

// The types that the writer needs for the model's own constants. Their fields are in the order in
// which ValueWriter writes them.
const std::vector<model::Declaration>& StandardDeclarations();

}  // namespace tailfin::jfr
