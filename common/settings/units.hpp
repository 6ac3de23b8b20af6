// Durations and sizes as people type them. The agent and the tools share this parser, so that a
// setting means the same in TAILFIN_SETTINGS as on a command line.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/settings/words.hpp"

namespace tailfin::settings {

namespace detail {

struct UnitName {
  std::string_view spellings;  // Each between spaces.
  double scale;
};

// Takes a decimal number and the unit behind it off the front of `text`.
template <size_t N>
std::optional<double> TakeQuantity(std::string_view& text, const std::array<UnitName, N>& units) {
  double value = 0;
  double divisor = 0;  // Nonzero once the point has been passed.
  size_t digits = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text[0] >= '0' && text[0] <= '9') {
      value = value * 10 + (text[0] - '0');
      divisor *= 10;
      ++digits;
    } else if (text[0] == '.' && divisor == 0) {
      divisor = 1;
    } else {
      break;
    }
  }
  const std::string_view word = text.substr(0, text.find_first_of("0123456789."));
  text.remove_prefix(word.size());
  const std::string spelling = ' ' + Lowercase(Trim(word)) + ' ';
  for (const UnitName& unit : units) {
    if (digits > 0 && unit.spellings.find(spelling) != std::string_view::npos) {
      return value * unit.scale / std::max(divisor, 1.0);
    }
  }
  return std::nullopt;
}

inline std::optional<int64_t> Round(std::optional<double> value) {
  constexpr double kLargest = 4e18;  // Leaves room to add the present time.
  if (!value || *value > kLargest) return std::nullopt;
  const auto whole = static_cast<int64_t>(*value);
  return *value - static_cast<double>(whole) < 0.5 ? whole : whole + 1;
}

}  // namespace detail

inline constexpr std::string_view kDurationHint =
    "give a number and a unit, as in 10ms, 30s or 1h30m";
inline constexpr std::string_view kSizeHint = "give a size such as 512k, 16M or 2GiB";

// Nanoseconds. Only zero may go without a unit: "10" could be seconds or milliseconds.
inline std::optional<int64_t> ParseDuration(std::string_view text) {
  static constexpr std::array<detail::UnitName, 8> kUnits{{
      {" ns nsec nanos nanosecond nanoseconds ", 1},
      {" us µs μs usec micros microsecond microseconds ", 1e3},
      {" ms msec millis millisecond milliseconds ", 1e6},
      {" s sec secs second seconds ", 1e9},
      {" m min mins minute minutes ", 60e9},
      {" h hr hrs hour hours ", 3600e9},
      {" d day days ", 86400e9},
      {" w week weeks ", 7 * 86400e9},
  }};
  text = Trim(text);
  if (text == "0") return 0;
  double total = 0;
  do {
    const auto part = detail::TakeQuantity(text, kUnits);
    if (!part) return std::nullopt;
    total += *part;
  } while (!text.empty());
  return detail::Round(total);
}

// In the largest unit that keeps it whole.
inline std::string FormatDuration(int64_t nanoseconds) {
  for (const auto& [unit, scale] : {std::pair<const char*, int64_t>("h", 3'600'000'000'000),
                                    {"m", 60'000'000'000},
                                    {"s", 1'000'000'000},
                                    {"ms", 1'000'000},
                                    {"us", 1000}}) {
    if (nanoseconds != 0 && nanoseconds % scale == 0) {
      return std::to_string(nanoseconds / scale) + unit;
    }
  }
  return nanoseconds == 0 ? "0" : std::to_string(nanoseconds) + "ns";
}

// Bytes. As for the JVM's options, every spelling of a unit means a power of 1024.
inline std::optional<int64_t> ParseSize(std::string_view text) {
  static constexpr std::array<detail::UnitName, 5> kUnits{{
      {"  b byte bytes ", 1},
      {" k kb ki kib ", 0x1p10},
      {" m mb mi mib ", 0x1p20},
      {" g gb gi gib ", 0x1p30},
      {" t tb ti tib ", 0x1p40},
  }};
  text = Trim(text);
  const auto size = detail::TakeQuantity(text, kUnits);
  return text.empty() ? detail::Round(size) : std::nullopt;
}

}  // namespace tailfin::settings
