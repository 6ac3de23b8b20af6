// Samples by time, for the report's timeline and for `explain`.
#pragma once

#include <vector>

#include "tools/analysis/samples.hpp"

namespace tailfin::analysis {

// Samples that differ only in time, and begin and end in the same ticks, become one row. The tick
// grows as needed to keep the rows few, so memory follows the variety of a recording and not its
// length.
class History : public SampleSink {
 public:
  struct Row {
    MeasureId measure;
    ThreadId thread;
    NodeId stack;
    WaitId wait;
    model::Nanos time;  // These two are of one of its samples.
    model::Nanos end;   // The weight is spread evenly until then.
    int64_t weight;
    uint32_t count = 1;
    uint32_t detail = kNoDetail;

    // The part of the weight that lies in the window.
    double WeightIn(model::TimeRange window) const;
  };

  using SampleSink::SampleSink;

  // Makes a tick at least 2^`shift` nanoseconds, and sorts by measure, thread, tick and stack.
  void Merge(int shift);

  const std::vector<Row>& rows() const { return rows_; }
  int shift() const { return shift_; }
  model::TimeRange range() const { return range_; }

 private:
  void Add(const Sample& sample) override;
  void MakeRoom();

  std::vector<Row> rows_;
  size_t most_rows_ = 2 << 20;
  int shift_ = 10;
  model::TimeRange range_ = model::TimeRange::Empty();
};

// The least shift that cuts `range` into no more than about 2^`tick_bits` ticks.
int ShiftFor(model::TimeRange range, int tick_bits);

// A damaged file may have any times, so this does not overflow.
inline double LengthOf(model::TimeRange range) {
  return range.empty() ? 0
                       : static_cast<double>(static_cast<uint64_t>(range.to) -
                                             static_cast<uint64_t>(range.from));
}

}  // namespace tailfin::analysis
