// The Java frames of waiting threads, as a JVM's agent sends them to a daemon that may not read the
// process. They are names alone, so the daemon learns no more than a CPU sample would tell it.
//
// Each message begins with the number of the request, and has whole items. An item is a letter and
// its fields, and each of those ends with a NUL, which no Java name has.
#pragma once

#include <cstddef>

namespace tailfin::wire {

enum class WaitItem : char {
  kThread = 'T',  // Its OS id, Java id and name, and 1 if it waits to enter a monitor.
  kFrame = 'F',   // Class, 1 if that is hidden, method, descriptor, line, and hotspot::FrameKind.
  kTruncated = 'C',  // The last thread has more frames.
  kEnd = 'E',
};

// So that the answer fits in the socket, and comes before the waits are over.
inline constexpr size_t kMostThreadsInWalk = 16;

}  // namespace tailfin::wire
