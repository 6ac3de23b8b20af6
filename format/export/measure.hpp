// What the events of a type add up to in a profile.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "format/export/timeline.hpp"
#include "format/model/sink.hpp"

namespace tailfin::exports {

// Whether a thread that parks on such an object waits for a lock, rather than for work.
bool IsLockClass(std::string_view name);

struct Measure {
  // The thread states whose samples belong. async-profiler gives its CPU samples STATE_DEFAULT.
  enum class States : uint8_t { kAll, kAwake, kDefault, kNotDefault };

  int rank = 0;      // A profile that can show one measure shows the lowest that it has.
  std::string name;  // "cpu"; for a type that has no name here, the type's own.
  bool is_known = false;
  bool is_sampled_time = false;
  std::string weight_unit = {};  // "nanoseconds", "bytes" or "count"; empty if events only count.
  std::string counter = {};      // The name of a counter, unless each event has it.

  // An event weighs what this column has, or else the interval.
  std::optional<size_t> weight_column = {};
  Timeline interval = {};
  // The weight is multiplied by this column.
  std::optional<size_t> times_column = {};
  bool times_is_real = false;
  Timeline first_weights = {};  // The most that the events of these very times may weigh.
  std::optional<model::Nanos> listed_at = {};

  // Of jdk.ThreadPark, which is a wait for a lock or for something else by the class in this
  // column.
  std::optional<size_t> parked_class_column = {};
  std::optional<size_t> state_column = {};
  States states = States::kAll;

  bool has_weight() const { return !weight_unit.empty(); }
  bool Includes(const model::Constants& constants, const model::Strings& strings,
                const model::EventTable& table, size_t row) const;
  // Without a unit, the same as Count.
  int64_t Weight(const model::EventTable& table, size_t row) const;
  // How many samples the event is: more than one if its writer has batched them.
  int64_t Count(const model::EventTable& table, size_t row) const;
  // Of a live object: the time of the list that it belongs to.
  model::Nanos ListedAt(const model::EventTable& table, size_t row) const {
    return listed_at.value_or(table.start(row));
  }
};

inline constexpr const char* kNoStacksMessage =
    "none of these events has a stack, and a {} file holds only stacks; choose other events or "
    "another format";

// An event may belong to some of these and not to others. There are none for a type without
// stacks, except for the collector's pauses.
std::vector<Measure> MeasuresOf(const model::EventType& type);

// Stops at the largest value instead of wrapping.
inline void AddWeight(int64_t weight, int64_t& total) {
  if (__builtin_add_overflow(total, weight, &total)) total = INT64_MAX;
}

// The last list of live objects of each process, since each list repeats the one before.
template <class List>
class LastLists {
 public:
  // Null if the process has a later one.
  List* For(const model::Process& process, model::Nanos time) {
    Entry& entry = entries_[{process.pid, process.host, process.name}];
    if (time > entry.time) entry = {time, {}};
    return time == entry.time ? &entry.list : nullptr;
  }

  void ForEach(const auto& visit) const {
    for (const auto& [process, entry] : entries_) visit(entry.list);
  }

 private:
  struct Entry {
    model::Nanos time = INT64_MIN;
    List list = {};
  };

  std::map<std::tuple<uint32_t, std::string, std::string>, Entry> entries_;
};

}  // namespace tailfin::exports
