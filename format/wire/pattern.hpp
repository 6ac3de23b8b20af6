// A pattern is a comma-separated list of names in which `*` stands for any text. A leading `!`
// excludes. A name matches if no exclusion fits it and an inclusion does, or there is none.
#pragma once

#include <string_view>

#include "format/wire/units.hpp"

namespace tailfin::wire {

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

inline bool MatchesPattern(std::string_view pattern, std::string_view name) {
  bool has_inclusion = false;
  bool included = false;
  while (!pattern.empty()) {
    const size_t comma = std::min(pattern.find(','), pattern.size());
    const std::string_view glob = Trim(pattern.substr(0, comma));
    pattern.remove_prefix(std::min(comma + 1, pattern.size()));
    if (glob.starts_with('!')) {
      if (MatchesGlob(Trim(glob.substr(1)), name)) return false;
    } else if (!glob.empty()) {
      has_inclusion = true;
      included = included || MatchesGlob(glob, name);
    }
  }
  return included || !has_inclusion;
}

}  // namespace tailfin::wire
