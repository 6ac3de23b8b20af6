// Which collector the JVM runs, and the names that JFR gives to its collections.
#pragma once

#include <string_view>

#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {

struct Collector {
  enum Family { kGenerational, kZgc, kShenandoah };

  static Collector OfThisJvm() {
    if (IsVmFlagOn("UseG1GC")) return {kGenerational, "G1New", "G1Full", "G1Old"};
    if (IsVmFlagOn("UseParallelGC")) {
      return {kGenerational, "ParallelScavenge", "ParallelOld", "ParallelOld"};
    }
    if (IsVmFlagOn("UseConcMarkSweepGC")) {
      return {kGenerational, "ParNew", "SerialOld", "ConcurrentMarkSweep"};
    }
    if (IsVmFlagOn("UseShenandoahGC"))
      return {kShenandoah, "Shenandoah", "Shenandoah", "Shenandoah"};
    if (!IsVmFlagOn("UseZGC")) return {kGenerational, "DefNew", "SerialOld", "SerialOld"};
    if (vm.version > 23 || IsVmFlagOn("ZGenerational")) {
      return {kZgc, "ZGC Minor", "ZGC Major", "ZGC Major"};
    }
    return {kZgc, "Z", "Z", "Z"};
  }

  Family family;
  std::string_view young, full, concurrent;
};

}  // namespace tailfin::jvm
