// Finds the thread that had a monitor before the one that waited for it. JVMTI would stop every
// thread to tell, so this reads HotSpot's own record of the monitor.
#pragma once

#include <jvmti.h>

#include <optional>

#include "agent/jvm/vm/java_threads.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::jvm {

// Call it once, before the others.
void PrepareMonitorOwners();

// As a wait begins. A zeroed one is for a wait whose beginning was not seen on this thread.
struct MonitorHolder {
  Address monitor = 0;  // HotSpot's ObjectMonitor.
  Address owner = 0;    // As HotSpot names it, which differs between JDKs.
};
MonitorHolder FindMonitorHolder(JNIEnv* jni, jobject object);

// Make it at the end of every wait, while the thread has the monitor.
class PreviousOwner {
 public:
  PreviousOwner(JNIEnv* jni, jthread thread, jobject object, MonitorHolder holder,
                wire::Ticks start, wire::Ticks end, bool jfr_runs);

  struct Found {
    ThreadIdentity identity;
    bool is_virtual = false;
  };
  // It searches the threads, so ask only for a wait that is recorded.
  std::optional<Found> Find() const;

 private:
  uint64_t id_ = 0;
  Address address_ = 0;  // Where the id is not known.
  wire::Ticks start_;
};

}  // namespace tailfin::jvm
