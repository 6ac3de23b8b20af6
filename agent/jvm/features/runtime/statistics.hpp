// Running totals of the classes that the JVM has loaded and the methods that it has compiled.
#pragma once

#include "agent/core/writer.hpp"
#include "agent/jvm/vm/perf_counters.hpp"

namespace tailfin::jvm {

class Statistics {
 public:
  Statistics();

  // Grows whenever any total does.
  int64_t Progress() const;
  void Emit(agent::Writer& writer) const;

 private:
  struct Column {
    agent::FieldSpec field;
    // The field is the sum of those that this pattern fits. Empty for a time that nothing counts.
    std::string_view counters;
  };
  struct Event {
    agent::EventType* type;
    std::vector<std::vector<PerfCounter>> fields;
  };

  void Add(const agent::TypeSpec& type, std::initializer_list<Column> columns);

  std::vector<Event> events_;
};

}  // namespace tailfin::jvm
