// The figures of each process that come with a time and without a stack: memory, load and limits.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::explain {

struct Point {
  model::Nanos time;
  double value;
};
using Points = std::vector<Point>;  // In order of time.

struct Mark {
  model::Nanos time;
  std::string text;
};

struct Vitals {
  model::Process process;
  model::TimeRange range = model::TimeRange::Empty();
  Points heap;  // In use after each collection.
  Points resident;
  Points throwables;       // Made so far.
  Points throttled;        // The share of the cgroup's periods.
  Points busy_processors;  // Of the host, by anybody.
  Points steal;
  double heap_limit = 0, memory_limit = 0, cpu_limit = 0, processors = 0;  // 0 if unknown.
  std::vector<Mark> triggers;
  std::vector<Mark> exhaustions;  // Each OutOfMemoryError.
  std::vector<std::string> notices;
  int64_t parent = 0;  // Its pid, if known.
  bool is_jvm = false;
};

class VitalsSink final : public model::Sink {
 public:
  using Key = std::tuple<std::string, uint32_t, uint64_t>;  // The host, the pid and the stream.

  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void Finish() override;

  const std::map<Key, Vitals>& by_process() const { return by_process_; }

 private:
  std::map<Key, Vitals> by_process_;
};

// 0 if there is no point in the window.
double MeanIn(const Points& points, model::TimeRange window);

}  // namespace tailfin::explain
