// Writes a float or double as std::to_chars does. That function would add 135 KB of code and
// tables to the address space of every recorded process.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>
#include <type_traits>

namespace tailfin::jvm {

// The fewest digits that read back as `value`, which is finite, with an exponent if that is
// shorter.
template <class Float>
std::string FloatText(Float value) {
  using Limits = std::numeric_limits<Float>;
  const Float magnitude = std::abs(value);
  char text[40];
  // For a normal number, whatever has fewer than digits10 digits shows as trailing zeros.
  for (int count = std::isnormal(value) ? Limits::digits10 : 1; count <= Limits::max_digits10;
       ++count) {
    snprintf(text, sizeof text, "%.*e", count - 1, static_cast<double>(magnitude));
    const double read =
        std::is_same_v<Float, float> ? strtof(text, nullptr) : strtod(text, nullptr);
    if (read == magnitude) break;
  }
  // The host's locale has chosen the decimal point, so only the digits are taken.
  std::string digits;
  const char* exponent_text = text;
  for (; *exponent_text != 'e'; ++exponent_text) {
    if (*exponent_text >= '0' && *exponent_text <= '9') digits += *exponent_text;
  }
  while (digits.size() > 1 && digits.back() == '0') digits.pop_back();
  const long whole_digits = strtol(exponent_text + 1, nullptr, 10) + 1;
  const long count = std::ssize(digits);

  const std::string sign = std::signbit(value) ? "-" : "";
  const std::string scientific =
      digits.substr(0, 1) + (count > 1 ? "." : "") + digits.substr(1) + exponent_text;
  if (whole_digits > std::ssize(scientific)) return sign + scientific;
  if (whole_digits >= count) {
    snprintf(text, sizeof text, "%.0f", static_cast<double>(magnitude));
    return sign + text;
  }
  const std::string fixed = whole_digits > 0 ? digits.insert(whole_digits, ".")
                                             : "0." + std::string(-whole_digits, '0') + digits;
  return sign + (fixed.size() <= scientific.size() ? fixed : scientific);
}

}  // namespace tailfin::jvm
