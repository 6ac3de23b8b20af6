#include "agent/jvm/features/trace/values.hpp"

#include <charconv>
#include <cmath>
#include <span>

#include "agent/jvm/features/trace/float_text.hpp"
#include "agent/jvm/vm/class_names.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_structs.hpp"
#include "format/wire/records.hpp"

namespace tailfin::jvm {
namespace {

constexpr jsize kMostCharacters = 256;
constexpr size_t kMostBytesEach = 3;
constexpr std::string_view kCutMark = "...";
static_assert(kMostCharacters * kMostBytesEach + kCutMark.size() <= wire::kMaxValueSize);

template <class Number, class... Base>
std::string Digits(Number number, Base... base) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number, base...).ptr};
}

// JNI's own conversion gives modified UTF-8. Half a surrogate pair becomes U+FFFD.
std::string ToUtf8(std::span<const jchar> units) {
  const auto is_half = [](uint32_t unit, uint32_t first) { return (unit & ~0x3ffU) == first; };
  std::string text;
  for (size_t at = 0; at < units.size(); ++at) {
    uint32_t point = units[at];
    if (is_half(point, 0xd800) && at + 1 < units.size() && is_half(units[at + 1], 0xdc00)) {
      point = 0x10000 + ((point & 0x3ff) << 10 | (units[++at] & 0x3ff));
    } else if (is_half(point, 0xd800) || is_half(point, 0xdc00)) {
      point = 0xfffd;
    }
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>(more == 0 ? point : 0xff80 >> more | point >> 6 * more);
    while (more-- > 0) text += static_cast<char>(0x80 | (point >> 6 * more & 0x3f));
  }
  return text;
}

// A string that is still being constructed has none, and JDK 8 crashes when asked for its length.
bool HasCharacters(JNIEnv* jni, jstring string) {
  if (vm.version > 8) return true;
  jfieldID value = jni->GetFieldID(jni->GetObjectClass(string), "value", "[C");
  return jni->GetObjectField(string, value) != nullptr;
}

std::string DescribeString(JNIEnv* jni, jstring string) {
  if (!HasCharacters(jni, string)) return "";
  const jsize length = jni->GetStringLength(string);
  const jsize kept = std::min(length, kMostCharacters);
  jchar units[kMostCharacters];
  jni->GetStringRegion(string, 0, kept, units);
  return ToUtf8(std::span(units, kept)).append(kept < length ? kCutMark : "");
}

}  // namespace

template <class T>
std::string DescribePrimitive(T value) {
  if constexpr (std::is_same_v<T, jboolean>) {
    return value != JNI_FALSE ? "true" : "false";
  } else if constexpr (std::is_same_v<T, jchar>) {
    return ToUtf8({&value, 1});
  } else if constexpr (std::is_integral_v<T>) {
    return Digits(value);
  } else {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
    return FloatText(value);
  }
}

template std::string DescribePrimitive(jboolean);
template std::string DescribePrimitive(jchar);
template std::string DescribePrimitive(jint);
template std::string DescribePrimitive(jlong);
template std::string DescribePrimitive(jfloat);
template std::string DescribePrimitive(jdouble);

std::string DescribeObject(jvmtiEnv* jvmti, JNIEnv* jni, jobject object) {
  if (object == nullptr) return "null";
  const std::string type = ClassNameOf(jvmti, jni, object);
  if (type == "java.lang.String") return DescribeString(jni, static_cast<jstring>(object));
  jint identity = 0;
  jvmti->GetObjectHashCode(object, &identity);
  return type + '@' + Digits(static_cast<uint32_t>(identity), 16);
}

}  // namespace tailfin::jvm
