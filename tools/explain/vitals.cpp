#include "tools/explain/vitals.hpp"

#include <algorithm>

#include "tools/analysis/fields.hpp"

namespace tailfin::explain {
namespace {

using analysis::EventRow;
using Reader = void (*)(const EventRow& event, Vitals& vitals);

constexpr size_t kMostMarks = 1000, kMostNotices = 5;

void AddMark(const EventRow& event, std::string_view field, std::vector<Mark>& marks) {
  if (marks.size() == kMostMarks) marks.pop_back();
  marks.push_back({event.start(), std::string(event.Text(field))});
}

void ReadFlag(const EventRow& event, Vitals& vitals) {
  vitals.is_jvm = true;
  if (event.Text("name") == "MaxHeapSize") vitals.heap_limit = event.Real("value");
}

void ReadCgroup(const EventRow& event, Vitals& vitals) {
  vitals.cpu_limit = event.Real("cpuLimit");
  vitals.memory_limit = event.Real("memoryLimit");
  if (vitals.cpu_limit == 0) return;
  vitals.throttled.push_back(
      {event.start(), event.Real("throttledPeriods") / std::max(event.Real("periods"), 1.0)});
}

void ReadHostLoad(const EventRow& event, Vitals& vitals) {
  vitals.processors = event.Real("processors");
  vitals.busy_processors.push_back({event.start(), event.Real("busy") * vitals.processors});
  vitals.steal.push_back({event.start(), event.Real("steal")});
}

const std::map<std::string_view, Reader> kReaders{
    {"jdk.GCHeapSummary",
     [](const EventRow& event, Vitals& vitals) {
       if (event.Text("when") == "After GC")
         vitals.heap.push_back({event.start(), event.Real("heapUsed")});
     }},
    {"jdk.GCHeapConfiguration",
     [](const EventRow& event, Vitals& vitals) { vitals.heap_limit = event.Real("maxSize"); }},
    {"jdk.UnsignedLongFlag", ReadFlag},
    {"jdk.JVMInformation", [](const EventRow&, Vitals& vitals) { vitals.is_jvm = true; }},
    {"tailfin.ProcessUsage",
     [](const EventRow& event, Vitals& vitals) {
       vitals.parent = event.Integer("parent");
       // A process that is ending has none.
       if (const double size = event.Real("resident"); size > 0)
         vitals.resident.push_back({event.start(), size});
     }},
    {"tailfin.ProcessEnd",
     [](const EventRow& event, Vitals& vitals) { vitals.parent = event.Integer("parent"); }},
    {"jdk.ResidentSetSize",
     [](const EventRow& event, Vitals& vitals) {
       vitals.resident.push_back({event.start(), event.Real("size")});
     }},
    {"jdk.ExceptionStatistics",
     [](const EventRow& event, Vitals& vitals) {
       vitals.throwables.push_back({event.start(), event.Real("throwables")});
     }},
    {"tailfin.CgroupUsage", ReadCgroup},
    {"tailfin.HostLoad", ReadHostLoad},
    {"tailfin.OutOfMemoryKill",
     [](const EventRow& event, Vitals& vitals) { vitals.memory_limit = event.Real("limit"); }},
    {"tailfin.Trigger",
     [](const EventRow& event, Vitals& vitals) { AddMark(event, "condition", vitals.triggers); }},
    {"jdk.JavaErrorThrow",
     [](const EventRow& event, Vitals& vitals) {
       // The JVM makes some in advance, which have no message.
       if (event.Text("thrownClass").ends_with("OutOfMemoryError") &&
           !event.Text("message").empty())
         AddMark(event, "message", vitals.exhaustions);
     }},
    {"tailfin.Notice",
     [](const EventRow& event, Vitals& vitals) {
       const std::string message(event.Text("message"));
       if (vitals.notices.size() < kMostNotices && std::ranges::count(vitals.notices, message) == 0)
         vitals.notices.push_back(message);
     }},
};

}  // namespace

void VitalsSink::Write(const model::Chunk& chunk, const model::Batch& batch) {
  Vitals& vitals = by_process_[{chunk.process.host, chunk.process.pid, chunk.process.stream}];
  vitals.process = chunk.process;
  for (const model::EventTable& table : batch.tables) {
    const std::string& type = chunk.constants.types[table.type].name;
    const auto reader = kReaders.find(type);
    // These are dated by when the JVM started, or the object was made.
    const bool is_dated_early = type.ends_with("Flag") || type == "jdk.JVMInformation" ||
                                type.ends_with("Object") || type == "jdk.OldObjectSample";
    for (size_t row = 0; row < table.rows(); ++row) {
      if (!is_dated_early) vitals.range.Extend({table.start(row), table.end(row)});
      if (reader != kReaders.end()) reader->second({chunk, batch, table, row}, vitals);
    }
  }
}

void VitalsSink::Finish() {
  for (auto& [key, vitals] : by_process_) {
    for (Points* points : {&vitals.heap, &vitals.resident, &vitals.throwables, &vitals.throttled,
                           &vitals.busy_processors, &vitals.steal}) {
      std::ranges::stable_sort(*points, {}, &Point::time);
    }
    std::ranges::stable_sort(vitals.triggers, {}, &Mark::time);
    std::ranges::stable_sort(vitals.exhaustions, {}, &Mark::time);
  }
}

double MeanIn(const Points& points, model::TimeRange window) {
  double sum = 0, count = 0;
  for (const Point& point : points) {
    if (!window.Contains({point.time, point.time})) continue;
    sum += point.value;
    ++count;
  }
  return sum / std::max(count, 1.0);
}

}  // namespace tailfin::explain
