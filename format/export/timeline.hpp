// Numbers that each hold from some time on.
#pragma once

#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "format/model/time.hpp"

namespace tailfin::exports {

class Timeline {
 public:
  // Reads "TIME=NUMBER,...", as far as that is what it finds.
  static Timeline Parse(std::string_view text) {
    Timeline timeline;
    const auto take = [&](int64_t& number) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
      return error == std::errc();
    };
    for (int64_t time = 0, number = 0; take(time) && take(number);) timeline.Set(time, number);
    return timeline;
  }

  std::string Text() const {
    std::string text;
    for (const auto& [time, number] : numbers_) {
      text += std::to_string(time) + '=' + std::to_string(number) + ',';
    }
    return text;
  }

  bool empty() const { return numbers_.empty(); }
  void Set(model::Nanos time, int64_t number) { numbers_[time] = std::max<int64_t>(number, 0); }

  // The first number also holds before its time. There must be one.
  int64_t At(model::Nanos time) const {
    const auto next = numbers_.upper_bound(time);
    return (next == numbers_.begin() ? next : std::prev(next))->second;
  }

  std::optional<int64_t> SetAt(model::Nanos time) const {
    const auto found = numbers_.find(time);
    return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<model::Nanos, int64_t> numbers_;
};

}  // namespace tailfin::exports
