// Type descriptors, such as "(I[Ljava/lang/String;)V".
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace tailfin::classfile {

// In the order of the typed instructions: iload, lload, fload, dload, aload.
enum class Kind { kInt, kLong, kFloat, kDouble, kReference, kVoid };

Kind KindOf(std::string_view type);
// How many local variables, or places on the operand stack, a value takes.
int SlotsOf(Kind kind);

struct Signature {
  static std::optional<Signature> Parse(std::string_view descriptor);
  int ParameterSlots() const;

  std::vector<std::string_view> parameters;
  std::string_view result;
};

}  // namespace tailfin::classfile
