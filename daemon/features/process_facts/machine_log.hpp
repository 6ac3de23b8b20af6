// The `tailfin.HostLoad` and `tailfin.CgroupUsage` events of one process. Each tells of the time
// since the one before. All processes share the readings.
#pragma once

#include "common/process/machine.hpp"
#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

template <class Counts>
struct Dated {
  Counts counts = {};
  model::Nanos time = 0;  // On the steady clock.
};

class MachineLog {
 public:
  // Takes a starting point. Both take the texts of /proc/PID/cgroup and /proc/self/mountinfo.
  void Start(const std::string& cgroups, std::string_view mounts);
  // `must_be_fresh` is for the last events that a reader gets.
  void Write(const std::string& cgroups, std::string_view mounts, bool must_be_fresh,
             OpenChunk& chunk);
  model::Nanos last_reading() const { return host_.time; }

 private:
  Dated<HostCounts> host_;
  Dated<CgroupCounts> group_;
  std::string cgroups_;
};

}  // namespace tailfin::daemon
