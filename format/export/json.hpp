// Boost.JSON, for all JSON but what is written once for each event (see json_lines.cpp).
#pragma once

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <string_view>

#include "common/base/text.hpp"
#include "common/settings/labels.hpp"

namespace tailfin::exports {

// Recorded text is any bytes, and Boost.JSON would write them as they are. This repairs what is not
// UTF-8, so every string that comes from a process or a file must pass through it.
inline boost::json::string JsonText(std::string_view bytes) {
  return boost::json::string(boost::json::string_view(ValidUtf8(bytes)));
}

inline boost::json::object LabelsJson(const settings::Labels& labels) {
  boost::json::object object;
  for (const auto& [key, value] : labels) object[JsonText(key)] = JsonText(value);
  return object;
}

}  // namespace tailfin::exports
