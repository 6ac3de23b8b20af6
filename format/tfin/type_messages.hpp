// Event types and declarations to and from their protobuf form. Loading throws Malformed.
#pragma once

#include "format/model/constants.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::recording {
class Declaration;
class EventType;
}  // namespace tailfin::recording

namespace tailfin::tfin {

void Save(const model::EventType& type, recording::EventType& message);
void Save(const model::Declaration& declaration, recording::Declaration& message);
model::EventType Load(const recording::EventType& message);
model::Declaration Load(const recording::Declaration& message);

template <class Enum, class MessageEnum>
Enum LoadEnum(MessageEnum value, bool (*is_valid)(int)) {
  if (!is_valid(value)) throw Malformed("a constant has an unknown kind");
  return static_cast<Enum>(value);
}

}  // namespace tailfin::tfin
