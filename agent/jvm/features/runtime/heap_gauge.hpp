// How full the Java heap is, as read inside a pause, where the JVM may be asked nothing.
#pragma once

#include <optional>

#include "agent/jvm/vm/perf_counters.hpp"

namespace tailfin::jvm {

class HeapGauge {
 public:
  HeapGauge();

  int64_t Committed() const;
  // Each is nothing if the collector does not tell.
  std::optional<int64_t> UsedBeforePause() const;
  std::optional<int64_t> UsedAfterPause() const;

 private:
  std::vector<PerfCounter> used_, committed_;
  PerfCounter eden_used_;
  bool counts_eden_as_it_fills_;
  // Where the Serial and Parallel collectors keep the bounds of what is used of eden, or 0.
  Address eden_bottom_ = 0, eden_top_ = 0;
};

}  // namespace tailfin::jvm
