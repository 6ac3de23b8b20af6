// A pattern is a comma-separated list of names in which `*` stands for any text. A leading `!`
// excludes. A name matches if no exclusion fits it and an inclusion does, or there is none.
#pragma once

#include <string_view>

#include "common/settings/units.hpp"

namespace tailfin::settings {

inline bool MatchesGlob(std::string_view glob, std::string_view name) {
  size_t star = glob.find('*');
  if (star == std::string_view::npos) return glob == name;
  if (!name.starts_with(glob.substr(0, star))) return false;
  name.remove_prefix(star);
  glob.remove_prefix(star + 1);
  // The earliest fit of each middle part leaves the most room for the rest.
  while ((star = glob.find('*')) != std::string_view::npos) {
    const size_t found = name.find(glob.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    glob.remove_prefix(star + 1);
  }
  return name.ends_with(glob);
}

// `fits` says whether one glob does.
template <class Fits>
bool MatchesPatternBy(std::string_view pattern, const Fits& fits) {
  bool has_inclusion = false;
  bool included = false;
  while (!pattern.empty()) {
    const size_t comma = std::min(pattern.find(','), pattern.size());
    const std::string_view glob = Trim(pattern.substr(0, comma));
    pattern.remove_prefix(std::min(comma + 1, pattern.size()));
    if (glob.starts_with('!')) {
      if (fits(Trim(glob.substr(1)))) return false;
    } else if (!glob.empty()) {
      has_inclusion = true;
      included = included || fits(glob);
    }
  }
  return included || !has_inclusion;
}

inline bool MatchesPattern(std::string_view pattern, std::string_view name) {
  return MatchesPatternBy(pattern, [&](std::string_view glob) { return MatchesGlob(glob, name); });
}

// The kernel keeps 15 bytes of a thread's name, so a glob that begins with those fits too.
inline bool MatchesOsThread(std::string_view pattern, std::string_view name) {
  return MatchesPatternBy(pattern, [&](std::string_view glob) {
    return MatchesGlob(glob, name) || (name.size() == 15 && glob.starts_with(name));
  });
}

}  // namespace tailfin::settings
