#include "agent/jvm/instrument/classfile/descriptor.hpp"

namespace tailfin::classfile {
namespace {

// Of the field type that `text` begins with; 0 if there is none.
size_t TypeLength(std::string_view text) {
  const size_t element = text.find_first_not_of('[');
  if (element == std::string_view::npos) return 0;
  if (text[element] != 'L') return text.find_first_of("ZBCSIJFD") == element ? element + 1 : 0;
  const size_t end = text.find(';');
  return end != std::string_view::npos ? end + 1 : 0;
}

}  // namespace

Kind KindOf(std::string_view type) {
  switch (type.empty() ? 'V' : type[0]) {
    case 'V':
      return Kind::kVoid;
    case 'J':
      return Kind::kLong;
    case 'F':
      return Kind::kFloat;
    case 'D':
      return Kind::kDouble;
    case 'L':
    case '[':
      return Kind::kReference;
    default:
      return Kind::kInt;
  }
}

int SlotsOf(Kind kind) {
  if (kind == Kind::kVoid) return 0;
  return kind == Kind::kLong || kind == Kind::kDouble ? 2 : 1;
}

std::optional<Signature> Signature::Parse(std::string_view descriptor) {
  constexpr size_t kMaxParameters = 255;
  if (!descriptor.starts_with('(')) return std::nullopt;
  descriptor.remove_prefix(1);
  Signature signature;
  while (!descriptor.starts_with(')')) {
    const size_t length = TypeLength(descriptor);
    if (length == 0 || signature.parameters.size() == kMaxParameters) return std::nullopt;
    signature.parameters.push_back(descriptor.substr(0, length));
    descriptor.remove_prefix(length);
  }
  const std::string_view result = signature.result = descriptor.substr(1);
  if (result != "V" && (result.empty() || TypeLength(result) != result.size())) return std::nullopt;
  return signature;
}

int Signature::ParameterSlots() const {
  int slots = 0;
  for (const std::string_view parameter : parameters) slots += SlotsOf(KindOf(parameter));
  return slots;
}

}  // namespace tailfin::classfile
