// Boost.JSON, for all JSON but what is written once for each event (see json_lines.cpp).
#pragma once

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <string_view>

#include "common/base/text.hpp"

namespace tailfin::exports {

// Recorded text is any bytes, and Boost.JSON would write them as they are. This repairs what is not
// UTF-8, so every string that comes from a process or a file must pass through it.
inline boost::json::string JsonText(std::string_view bytes) {
  return boost::json::string(boost::json::string_view(ValidUtf8(bytes)));
}

}  // namespace tailfin::exports
