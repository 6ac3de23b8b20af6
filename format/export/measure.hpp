// What the events of a type add up to in a profile.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/model/batch.hpp"

namespace tailfin::exports {

// Whether a thread that parks on such an object waits for a lock, rather than for work.
bool IsLockClass(std::string_view name);

struct Measure {
  int rank = 0;      // A profile that can show one measure shows the lowest that it has.
  std::string name;  // "cpu"; for a type that has no name here, the type's own.
  bool is_known = false;
  bool is_sampled_time = false;
  // What an event weighs, if it has more to say than its count.
  std::optional<size_t> weight_column = {};
  std::string weight_unit = {};  // "nanoseconds", "bytes" or "count"
  // Of jdk.ThreadPark, which is a wait for a lock or for something else by the class in this
  // column.
  std::optional<size_t> parked_class_column = {};

  bool Includes(const model::Constants& constants, const model::EventTable& table,
                size_t row) const {
    return !parked_class_column ||
           IsLockClass(constants.classes[table.columns[*parked_class_column][row]].name) ==
               is_known;
  }
  int64_t Weight(const model::EventTable& table, size_t row) const {
    return weight_column ? std::max<int64_t>(table.columns[*weight_column][row], 0) : 1;
  }
};

inline constexpr const char* kNoStacksMessage =
    "none of these events has a stack, and a {} file holds only stacks; choose other events or "
    "another format";

// Nothing for a type without stacks, except for the collector's pauses.
std::optional<Measure> MeasureOf(const model::EventType& type);
// The same, for a type whose events may belong to one measure or another. Each includes its own.
std::vector<Measure> MeasuresOf(const model::EventType& type);

// Stops at the largest value instead of wrapping.
inline void AddWeight(int64_t weight, int64_t& total) {
  if (__builtin_add_overflow(total, weight, &total)) total = INT64_MAX;
}

}  // namespace tailfin::exports
