// An event type as the JDK must be told of it.
#pragma once

#include <string>
#include <vector>

#include "format/jfr/vocabulary.hpp"

namespace tailfin::jfr {

struct EventDeclaration {
  // Its names are Java's, and every annotation is spelled out. Its fields are the start, those of
  // duration, thread and stack that the type has, and then the type's own.
  model::Declaration declaration;
  std::vector<size_t> columns;  // Of the event table, for each field.
};

EventDeclaration DeclareEvent(const model::EventType& type);
std::string DeclaredName(const model::EventType& type);

// Whether it was read from a .jfr file, at any time in its past.
bool CameFromJfr(const model::EventType& type);

// A field from a .jfr file has its annotations already.
void SpellOutAnnotations(model::Field& field);

// All that decides how the JDK reads a type's values, and for an event, whether Mission Control
// takes two types for the same.
std::string Description(const model::Declaration& type);

}  // namespace tailfin::jfr
