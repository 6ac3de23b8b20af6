// Tells how long ago a stream's thread last got through a drain.
#pragma once

#include <atomic>

#include "daemon/ingest/chunk_series.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

class Pulse final : public Contributor {
 public:
  void Contribute(ChunkSeries& series, Moment /*moment*/) override {
    if (!series.queues) last_ = wire::SteadyNow();  // While the disk refuses, nothing is drained.
  }
  model::Nanos lag() const { return std::max<model::Nanos>(wire::SteadyNow() - last_, 0); }

 private:
  std::atomic<model::Nanos> last_{wire::SteadyNow()};  // Stored by Contribute, loaded by lag.
};

}  // namespace tailfin::daemon
