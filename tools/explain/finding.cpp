#include "tools/explain/finding.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"

namespace tailfin::explain {

// Printable leaves no control character, so no name holds a mark.
std::string Name(std::string_view recorded) {
  constexpr size_t kLongest = 200;
  return kNameBegins + Printable(recorded.substr(0, kLongest)) +
         (recorded.size() > kLongest ? "…" : "") + kNameEnds;
}

std::string Time(double nanoseconds) {
  return analysis::FormatQuantity(nanoseconds, model::Unit::kNanoseconds);
}

std::string Size(double bytes) { return analysis::FormatQuantity(bytes, model::Unit::kBytes); }

std::string Percent(double fraction) { return fmt::format("{:.0f}%", 100 * fraction); }

}  // namespace tailfin::explain
