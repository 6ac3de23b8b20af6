// Labels say what a process belongs to, as in `service=shop`.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/settings/units.hpp"

namespace tailfin::settings {

using Labels = std::vector<std::pair<std::string, std::string>>;  // In order of key.

inline constexpr std::string_view kServiceLabel = "service";
// They are in the head of every chunk, and pass through a JVM's attach request.
inline constexpr size_t kMaxLabels = 16, kMaxBytesOfLabels = 512;

// Empty if there is none.
inline std::string_view FindLabel(const Labels& labels, std::string_view key) {
  const auto found = std::ranges::find(labels, key, &Labels::value_type::first);
  return found != labels.end() ? std::string_view(found->second) : std::string_view();
}

inline std::string FormatLabel(std::string key, std::string_view value) {
  key.append("=").append(value);
  return key;
}

// Files and messages keep them as texts of the form "KEY=VALUE".
template <class Texts>
Labels LoadLabels(const Texts& texts) {
  Labels labels;
  for (const auto& text : texts) {
    if (labels.size() < kMaxLabels) labels.emplace_back(SplitAt('=', text));
  }
  return labels;
}
template <class Message>
void SaveLabels(const Labels& labels, Message& message) {
  for (const auto& [key, value] : labels) message.add_labels(FormatLabel(key, value));
}

// Takes "KEY=VALUE"; "KEY=" removes one, and "off" all. Gives what to type instead, if anything.
inline std::string SetLabel(std::string_view text, Labels& labels) {
  if (Lowercase(Trim(text)) == "off") {
    labels.clear();
    return "";
  }
  const std::string key = Lowercase(Trim(SplitAt('=', text).first));
  const std::string_view value = Trim(SplitAt('=', text).second);
  if (key.empty() || text.find('=') == std::string_view::npos)
    return "give KEY=VALUE, as in service=shop";
  if (key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-./") != std::string::npos)
    return "a label's key may have letters, digits and _ - . /";
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' '; }))
    return "a label's value must be one line of text";
  Labels changed = labels;
  std::erase_if(changed, [&](const auto& label) { return label.first == key; });
  if (!value.empty()) {
    changed.emplace(std::ranges::lower_bound(changed, key, {}, &Labels::value_type::first), key,
                    value);
  }
  size_t bytes = 0;
  for (const auto& label : changed) bytes += label.first.size() + label.second.size();
  if (changed.size() > kMaxLabels || bytes > kMaxBytesOfLabels)
    return "a process takes 16 labels with 512 bytes in all; remove or shorten some";
  labels = std::move(changed);
  return "";
}

}  // namespace tailfin::settings
