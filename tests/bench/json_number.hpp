#pragma once

#include <string>

#include "common/base/error.hpp"

namespace tailfin::bench {

// The number under the first key of this name in the output of a command with --json.
inline double JsonNumber(const std::string& json, const std::string& key) {
  const size_t at = json.find('"' + key + "\":");
  if (at == std::string::npos) throw Error("no '" + key + "' in " + json);
  return std::stod(json.substr(at + key.size() + 3));
}

}  // namespace tailfin::bench
