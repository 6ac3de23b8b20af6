#include "agent/jvm/features/runtime/statistics.hpp"

namespace tailfin::jvm {

using wire::FieldKind;
using wire::Unit;

Statistics::Statistics() {
  // The JVM counts the classes of its shared archive apart.
  Add({"jdk.ClassLoadingStatistics", "Class Loading Statistics"},
      {{{"loadedClassCount", FieldKind::kLong},
        "java.cls.loadedClasses,java.cls.sharedLoadedClasses"},
       {{"unloadedClassCount", FieldKind::kLong},
        "java.cls.unloadedClasses,java.cls.sharedUnloadedClasses"}});
  constexpr FieldKind kSize = FieldKind::kUnsignedLong;
  // The JVM's timers count nanoseconds.
  Add({"jdk.CompilerStatistics", "Compiler Statistics"},
      {{{"compileCount", FieldKind::kInt}, "sun.ci.totalCompiles"},
       {{"bailoutCount", FieldKind::kInt}, "sun.ci.totalBailouts"},
       {{"invalidatedCount", FieldKind::kInt}, "sun.ci.totalInvalidates"},
       {{"osrCompileCount", FieldKind::kInt}, "sun.ci.osrCompiles"},
       {{"standardCompileCount", FieldKind::kInt}, "sun.ci.standardCompiles"},
       {{"osrBytesCompiled", kSize, Unit::kBytes}, "sun.ci.osrBytes"},
       {{"standardBytesCompiled", kSize, Unit::kBytes}, "sun.ci.standardBytes"},
       {{"nmethodsSize", kSize, Unit::kBytes}, "sun.ci.nmethodSize"},
       {{"nmethodCodeSize", kSize, Unit::kBytes}, "sun.ci.nmethodCodeSize"},
       {{"peakTimeSpent", FieldKind::kLong, Unit::kNanoseconds}, ""},
       {{"totalTimeSpent", FieldKind::kLong, Unit::kNanoseconds}, "java.ci.totalTime"}});
}

void Statistics::Add(const agent::TypeSpec& type, std::initializer_list<Column> columns) {
  Event event{};
  std::vector<agent::FieldSpec> fields;
  for (const Column& column : columns) {
    fields.push_back(column.field);
    std::vector<PerfCounter>& counters = event.fields.emplace_back();
    if (column.counters.empty()) continue;
    counters = PerfCounter::FindAll(column.counters);
    if (counters.empty()) return;
  }
  event.type = agent::RegisterType(type, fields);
  if (event.type != nullptr) events_.push_back(std::move(event));
}

int64_t Statistics::Progress() const {
  int64_t sum = 0;
  for (const Event& event : events_) {
    for (const std::vector<PerfCounter>& counters : event.fields) sum += Sum(counters);
  }
  return sum;
}

void Statistics::Emit(agent::Writer& writer) const {
  constexpr int64_t kTimeNotAvailable = INT64_MIN;
  for (const Event& event : events_) {
    agent::Value values[wire::kMaxFields];
    for (size_t index = 0; index < event.fields.size(); ++index) {
      const std::vector<PerfCounter>& counters = event.fields[index];
      values[index] = agent::Number(counters.empty() ? kTimeNotAvailable : Sum(counters));
    }
    writer.Emit(*event.type, {writer.Now()}, values);
  }
}

}  // namespace tailfin::jvm
