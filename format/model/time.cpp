#include "format/model/time.hpp"

#include <fmt/core.h>

#include <cmath>
#include <ctime>

namespace tailfin::model {
namespace {

time_t WholeSeconds(Nanos time) { return time / kSecond - (time % kSecond < 0 ? 1 : 0); }

std::string FormatCalendar(const tm& calendar) {
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}", calendar.tm_year + 1900,
                     calendar.tm_mon + 1, calendar.tm_mday, calendar.tm_hour, calendar.tm_min,
                     calendar.tm_sec);
}

void AppendFraction(Nanos time, int digits, std::string& text) {
  if (digits == 0) return;
  text += ".000000000";
  Nanos fraction = (time % kSecond + kSecond) % kSecond;
  for (auto digit = text.rbegin(); fraction != 0; fraction /= 10) {
    *digit++ = static_cast<char>('0' + fraction % 10);
  }
  text.resize(text.size() - (9 - digits));
}

}  // namespace

std::string FormatUtc(Nanos time) {
  // Exports ask for millions of times, mostly within one second.
  thread_local time_t cached_second = 0;
  thread_local std::string cached_text = "1970-01-01T00:00:00";
  if (const time_t second = WholeSeconds(time); second != cached_second) {
    tm calendar{};
    cached_text = FormatCalendar(*gmtime_r(&second, &calendar));
    cached_second = second;
  }
  std::string text;
  text.reserve(cached_text.size() + 11);
  text += cached_text;
  AppendFraction(time, 9, text);
  text += 'Z';
  return text;
}

std::string FormatLocal(Nanos time, int digits) {
  const time_t second = WholeSeconds(time);
  tm calendar{};
  std::string text = FormatCalendar(*localtime_r(&second, &calendar));
  AppendFraction(time, digits, text);
  const long minutes = std::labs(calendar.tm_gmtoff) / 60;
  if (minutes == 0) return text + 'Z';
  return fmt::format("{}{}{:02}:{:02}", text, calendar.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
                     minutes % 60);
}

std::string FormatDuration(Nanos duration) {
  const auto value = static_cast<double>(duration);
  const double size = std::abs(value);
  // The bounds are where three digits would round up to 1000.
  if (size < 1e3) return fmt::format("{} ns", duration);
  if (size < 999.5e3) return fmt::format("{:.3g} us", value / 1e3);
  if (size < 999.5e6) return fmt::format("{:.3g} ms", value / 1e6);
  if (size < 60e9) return fmt::format("{:.3g} s", value / 1e9);
  const Nanos seconds = duration / kSecond;
  if (size < 3600e9) return fmt::format("{} min {} s", seconds / 60, std::abs(seconds) % 60);
  return fmt::format("{} h {} min", seconds / 3600, std::abs(seconds) / 60 % 60);
}

}  // namespace tailfin::model
