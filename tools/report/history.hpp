// Samples by time, for the report's timeline and the windows that it selects.
#pragma once

#include <vector>

#include "tools/analysis/samples.hpp"

namespace tailfin::report {

// Samples that differ only in time, and fall in one tick, become one row. The tick grows as needed
// to keep the rows few, so memory follows the variety of a recording and not its length.
class History final : public analysis::SampleSink {
 public:
  struct Row {
    analysis::MeasureId measure;
    analysis::ThreadId thread;
    analysis::NodeId stack;
    model::Nanos time;  // Of one of its samples.
    uint64_t count;
    int64_t weight;
  };

  using SampleSink::SampleSink;

  // Makes a tick at least 2^`shift` nanoseconds, and sorts by measure, thread, tick and stack.
  void Merge(int shift);

  const std::vector<Row>& rows() const { return rows_; }
  int shift() const { return shift_; }
  model::TimeRange range() const { return range_; }

 private:
  void Add(const analysis::Sample& sample) override;
  void MakeRoom();

  std::vector<Row> rows_;
  size_t most_rows_ = 2 << 20;
  int shift_ = 10;
  model::TimeRange range_ = model::TimeRange::Empty();
};

// The least shift that cuts `range` into no more than about 2^`tick_bits` ticks.
int ShiftFor(model::TimeRange range, int tick_bits);

}  // namespace tailfin::report
