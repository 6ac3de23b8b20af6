// Makes one event again of a companion and its public copies. See companion.hpp.
#pragma once

#include <string>
#include <vector>

#include "format/jfr/schema.hpp"

namespace tailfin::jfr {

// It takes the events of one chunk in order. Throws Malformed.
class EventJoiner {
 public:
  explicit EventJoiner(const Schema& schema) : runs_(schema.types().size()) {}

  // The type of the event that was recorded, or null if this record is only a copy.
  const InputType* Take(const InputType& type, std::string_view body) {
    return type.copies_of == nullptr && !type.has_companion ? &type : TakeOfRun(type, body);
  }

  // The body of that event, if Take gave another type than `type`. Valid until the next call.
  std::string_view Join(const InputType& type, std::string_view body);

 private:
  struct Run {
    const InputType* companion = nullptr;
    std::vector<std::string> own_fields;  // Empty for those that are shared.
    uint64_t copies_left = 0;
  };

  const InputType* TakeOfRun(const InputType& type, std::string_view body);
  // Fills `fields_`, and gives what follows them.
  Cursor Split(const InputType& type, std::string_view body);

  std::vector<Run> runs_;  // By the index of the public type.
  std::vector<std::string_view> fields_;
  Encoder joined_;
};

}  // namespace tailfin::jfr
