// What a reader has learnt about an event type from other parts of its file, such as the interval
// of its samples. A fact stays with the type, so it survives every filter and conversion. It is
// kept as a Setting without a type, which no .jfr file can bring.
#pragma once

#include <string>
#include <string_view>

#include "format/model/constants.hpp"

namespace tailfin::model {

inline bool IsFact(const Setting& setting) { return setting.type_name.empty(); }

// Null if there is none.
inline const std::string* FindFact(const EventType& type, std::string_view name) {
  for (const Setting& setting : type.settings) {
    if (IsFact(setting) && setting.name == name) return &setting.default_value;
  }
  return nullptr;
}

inline void AddFact(std::string_view name, std::string value, EventType& type) {
  type.settings.push_back({.name = std::string(name), .default_value = std::move(value)});
}

}  // namespace tailfin::model
