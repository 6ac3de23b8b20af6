#include "tools/cli/time_option.hpp"

#include <algorithm>
#include <ctime>
#include <optional>
#include <set>
#include <string_view>

#include "common/base/error.hpp"
#include "common/settings/units.hpp"

namespace tailfin::cli {
namespace {

using model::kSecond;
using model::Nanos;

constexpr std::string_view kDigits = "0123456789";

[[noreturn]] void Refuse(const std::string& cause) {
  throw Error(cause + "; give a time such as 2026-01-02T15:04:05Z, 15:04 or '5m ago'",
              ExitStatus::kUsage);
}

Nanos Combine(int64_t whole, int64_t unit, Nanos fraction) {
  Nanos time = 0;
  if (__builtin_mul_overflow(whole, unit, &time) || __builtin_add_overflow(time, fraction, &time)) {
    Refuse("it lies outside the years 1678 to 2261");
  }
  return time;
}

// Takes the parts of a time off the front of lower-case text.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool AtEnd() const { return rest_.empty(); }
  size_t Digits() const { return std::min(rest_.find_first_not_of(kDigits), rest_.size()); }
  void SkipSpaces() { rest_ = Trim(rest_); }

  bool Take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  int64_t Number(size_t fewest, size_t most) {
    const size_t count = std::min(Digits(), most);
    if (count < fewest) Refuse("this is not a time");
    int64_t value = 0;
    for (const char digit : rest_.substr(0, count)) value = Combine(value, 10, digit - '0');
    rest_.remove_prefix(count);
    return value;
  }

  int Small(size_t fewest, size_t most) { return static_cast<int>(Number(fewest, most)); }

  // In billionths.
  Nanos Fraction() {
    if (!Take(".") && !Take(",")) return 0;
    size_t count = std::min<size_t>(Digits(), 9);
    Nanos value = Number(1, 9);
    for (; count < 9; ++count) value *= 10;
    rest_.remove_prefix(Digits());
    return value;
  }

 private:
  std::string_view rest_;
};

std::optional<Nanos> ParseRelative(std::string_view text, Nanos now) {
  if (text == "now") return now;
  if (text.ends_with("ago")) {
    text.remove_suffix(3);
  } else {
    if (text.starts_with("now")) text = Trim(text.substr(3));
    if (!text.starts_with('-')) return std::nullopt;
    text.remove_prefix(1);
  }
  const auto duration = settings::ParseDuration(text);
  if (!duration) throw Error(std::string(settings::kDurationHint), ExitStatus::kUsage);
  return now - *duration;
}

// The number of digits tells the unit, for any time between 1973 and 2261.
std::optional<Nanos> ParseEpoch(std::string_view text) {
  Scanner scanner(text);
  const bool is_marked = scanner.Take("@") || text == "0";
  const size_t digits = scanner.Digits();
  if (digits < (is_marked ? 1 : 9)) return std::nullopt;
  const int64_t unit = digits < 12 ? kSecond : digits < 15 ? 1'000'000 : digits < 18 ? 1000 : 1;
  const int64_t whole = scanner.Number(1, digits);
  const Nanos fraction = scanner.Fraction() / (kSecond / unit);
  if (!scanner.AtEnd()) return std::nullopt;
  return Combine(whole, unit, fraction);
}

struct Written {
  std::optional<tm> date;
  int days_back = 0;
  int hour = 0, minute = 0, second = 0;
  Nanos fraction = 0;
  std::optional<int> zone_seconds;
};

void ScanDate(Scanner& scanner, Written& written) {
  tm date{};
  date.tm_year = scanner.Small(4, 4) - 1900;
  const bool is_separated = scanner.Take("-") || scanner.Take("/");
  date.tm_mon = scanner.Small(is_separated ? 1 : 2, 2) - 1;
  if (is_separated && !scanner.Take("-") && !scanner.Take("/")) Refuse("the date has no day");
  date.tm_mday = scanner.Small(is_separated ? 1 : 2, 2);
  tm normal = date;
  timegm(&normal);
  if (normal.tm_mon != date.tm_mon || normal.tm_mday != date.tm_mday)
    Refuse("there is no such day");
  written.date = date;
}

void ScanClock(Scanner& scanner, Written& written) {
  written.hour = scanner.Small(1, 2);
  const bool has_minutes = scanner.Take(":") || scanner.Digits() > 0;
  if (has_minutes) written.minute = scanner.Small(2, 2);
  if (scanner.Take(":") || scanner.Digits() > 0) {
    written.second = scanner.Small(2, 2);
    written.fraction = scanner.Fraction();
  }
  scanner.SkipSpaces();
  if (const bool is_pm = scanner.Take("pm"); is_pm || scanner.Take("am")) {
    if (written.hour < 1 || written.hour > 12) Refuse("there is no such time of day");
    written.hour = written.hour % 12 + (is_pm ? 12 : 0);
  } else if (!has_minutes && !written.date) {
    Refuse(scanner.Take("/") || scanner.Take(".") || scanner.Take("-")
               ? "a date needs its year first"
               : "this could mean several times");
  }
  if (written.hour > 23 || written.minute > 59 || written.second > 59) {
    Refuse("there is no such time of day");
  }
}

void ScanZone(Scanner& scanner, Written& written) {
  scanner.SkipSpaces();
  if (scanner.Take("z") || scanner.Take("utc") || scanner.Take("gmt")) written.zone_seconds = 0;
  if (const bool is_west = scanner.Take("-"); is_west || scanner.Take("+")) {
    const int hours = scanner.Small(1, scanner.Digits() == 3 ? 1 : 2);
    const int minutes = scanner.Take(":") || scanner.Digits() > 0 ? scanner.Small(2, 2) : 0;
    if (hours > 18 || minutes > 59) Refuse("there is no such zone");
    written.zone_seconds = (is_west ? -60 : 60) * (hours * 60 + minutes);
  }
  if (!scanner.AtEnd()) Refuse("its end is no zone such as Z, UTC or +01:00");
}

Written Scan(std::string_view text) {
  Scanner scanner(text);
  Written written;
  if (scanner.Take("yesterday")) {
    written.days_back = 1;
  } else if (scanner.Digits() == 8 || (scanner.Digits() == 4 && text.size() > 4)) {
    ScanDate(scanner, written);
    if (!scanner.Take("t")) scanner.Take("_");
  } else if (!scanner.Take("today") && (scanner.Digits() == 0 || scanner.Digits() > 2)) {
    Refuse(scanner.Digits() == 0 ? "this is not a time" : "this could mean several times");
  }
  scanner.SkipSpaces();
  if (scanner.Digits() > 0) ScanClock(scanner, written);
  ScanZone(scanner, written);
  return written;
}

// `wall` is a local time, counted as if it were UTC.
time_t ResolveLocal(time_t wall) {
  const auto offset_at = [](time_t moment) {
    tm calendar{};
    return localtime_r(&moment, &calendar)->tm_gmtoff;
  };
  constexpr time_t kDay = 86400;
  std::set<time_t> meanings;
  for (const long offset : {offset_at(wall - kDay), offset_at(wall + kDay)}) {
    if (offset_at(wall - offset) == offset) meanings.insert(wall - offset);
  }
  if (meanings.size() != 1) {
    throw Error(
        "the clocks change then, so this local time comes twice or never; add a zone, as "
        "in +01:00",
        ExitStatus::kUsage);
  }
  return *meanings.begin();
}

Nanos Resolve(const Written& written, Nanos now) {
  tzset();
  tm today{};
  const time_t shifted_now = now / kSecond + written.zone_seconds.value_or(0);
  (written.zone_seconds ? gmtime_r : localtime_r)(&shifted_now, &today);
  tm calendar = written.date.value_or(today);
  calendar.tm_mday -= written.days_back;
  calendar.tm_hour = written.hour;
  calendar.tm_min = written.minute;
  calendar.tm_sec = written.second;
  const time_t wall = timegm(&calendar);
  return Combine(written.zone_seconds ? wall - *written.zone_seconds : ResolveLocal(wall), kSecond,
                 written.fraction);
}

}  // namespace

Nanos ParseTime(const std::string& text, Nanos now) {
  const std::string lower = Lowercase(Trim(text));
  if (const auto time = ParseRelative(lower, now)) return *time;
  if (const auto time = ParseEpoch(lower)) return *time;
  return Resolve(Scan(lower), now);
}

}  // namespace tailfin::cli
