// Tells how long ago a stream's thread last got through a drain.
#pragma once

#include <atomic>

#include "daemon/ingest/chunk_series.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

class Pulse final : public Contributor {
 public:
  void Contribute(ChunkSeries& series, Moment /*moment*/) override {
    if (!series.queues) last_ = Now();  // While the disk refuses, nothing is drained.
  }
  model::Nanos lag() const { return std::max<model::Nanos>(Now() - last_, 0); }

 private:
  static model::Nanos Now() { return wire::ReadNanos(CLOCK_MONOTONIC); }

  std::atomic<model::Nanos> last_{Now()};  // Stored by Contribute, loaded by lag.
};

}  // namespace tailfin::daemon
