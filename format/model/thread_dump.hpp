// One thread of a thread dump. The events of one dump have the same time, at which it was asked
// for.
#pragma once

#include "format/model/constants.hpp"

namespace tailfin::model {

enum ThreadDumpField : size_t { kDumpedState, kWaitingFor, kOwner, kOwnerId, kDeadlock, kMissing };

inline const EventType& ThreadDumpType() {
  static const EventType type{
      "tailfin.ThreadDump",
      "Thread in a Thread Dump",
      false,
      true,
      "eventThread",
      {{"state", FieldKind::kString, Unit::kNone, false, "State"},
       {"waitingFor", FieldKind::kString, Unit::kNone, false, "Lock or Condition"},
       {"owner", FieldKind::kString, Unit::kNone, false, "Owner of the Lock"},
       {"ownerId", FieldKind::kLong, Unit::kNone, false, "OS Id of the Owner, or 0"},
       {"deadlock", FieldKind::kInt, Unit::kNone, false, "Number of Its Deadlock, or 0"},
       {"missing", FieldKind::kString, Unit::kNone, false, "What the Dump Lacks, and Why"}}};
  return type;
}

}  // namespace tailfin::model
