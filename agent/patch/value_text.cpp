#include "agent/patch/value_text.hpp"

#include <charconv>
#include <typeinfo>

#include "format/wire/patch_plan.hpp"

namespace tailfin::agent {
namespace {

// The Itanium ABI's header of a C++ exception begins with its type and ends with the unwinder's.
constexpr size_t kTypeToUnwindHeader = 80;
constexpr uint32_t kLanguageCxx = 0x432b2b;  // "C++"

const void* FirstFieldOfHeader(const _Unwind_Exception* exception) {
  return *reinterpret_cast<const void* const*>(reinterpret_cast<const char*>(exception) -
                                               kTypeToUnwindHeader);
}

// Classes in namespaces, which nearly all exceptions are. Anything else stays as it is.
std::string_view DemangleClass(std::string_view mangled, TypeText& text) {
  if (mangled == "i") return "int";
  if (mangled == "PKc") return "const char*";
  std::string_view rest = mangled;
  if (rest.starts_with('N') && rest.ends_with('E')) rest = rest.substr(1, rest.size() - 2);
  size_t size = 0;
  const auto append = [&](std::string_view part) {
    size += part.copy(&text[size], text.size() - 1 - size);
  };
  if (rest.starts_with("St")) {
    append("std");
    rest.remove_prefix(2);
  }
  while (!rest.empty()) {
    size_t length = 0;
    const char* const name = std::from_chars(rest.begin(), rest.end(), length).ptr;
    rest.remove_prefix(name - rest.begin());
    if (length == 0 || length > rest.size()) return mangled;
    if (size != 0) append("::");
    append(rest.starts_with("_GLOBAL__N") ? "(anonymous namespace)" : rest.substr(0, length));
    rest.remove_prefix(length);
  }
  return {text.data(), size};
}

}  // namespace

std::string_view FormatValue(uint64_t value, char kind, ValueText& text) {
  if (kind == wire::kNoValue) return {};
  if (kind == wire::kBoolValue) return static_cast<uint8_t>(value) != 0 ? "true" : "false";
  // Without a type: small numbers as such, and the rest as addresses.
  if (kind == wire::kUnknownValue)
    kind = value + 0x10000 < 0x410000 ? 'h' : char{wire::kPointerValue};
  const auto decimal = [&](auto number) {
    return std::string_view(text.data(), std::to_chars(text.begin(), text.end(), number).ptr);
  };
  if (kind >= 'a' && kind <= 'h') {
    const int unused_bits = 8 * ('h' - kind);
    return decimal(static_cast<int64_t>(value << unused_bits) >> unused_bits);
  }
  if (kind >= '1' && kind <= '8') return decimal(value & UINT64_MAX >> 8 * ('8' - kind));
  text[0] = '0';
  text[1] = 'x';
  return {text.data(), std::to_chars(&text[2], text.end(), value, 16).ptr};
}

std::string_view NameOfThrown(const _Unwind_Exception& exception, TypeText& text) {
  if (static_cast<uint32_t>(exception.exception_class) >> 8 != kLanguageCxx) return "unknown";
  const void* type = FirstFieldOfHeader(&exception);
  // One that std::rethrow_exception made points to the thrown object, which follows its header.
  if (static_cast<uint8_t>(exception.exception_class) != 0) {
    type = FirstFieldOfHeader(static_cast<const _Unwind_Exception*>(type) - 1);
  }
  return DemangleClass(static_cast<const std::type_info*>(type)->name(), text);
}

}  // namespace tailfin::agent
