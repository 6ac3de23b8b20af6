// The time for which a thread did not run. With its CPU samples, these add up to its life.
//
// Each event has a span of time, and a weight that is spread evenly over that span. The events of
// one type and thread do not overlap. So a window has an exact share of each.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "format/model/batch.hpp"

namespace tailfin::model {

// What a blocked thread waits for.
enum class WaitReason : uint8_t {
  kUnknown,
  kLock,
  kCondition,  // Another thread's signal: a queue, a latch, a future or a join.
  kSocket,
  kAccept,  // A new connection.
  kPoll,    // Any of several descriptors, as in an event loop.
  kDisk,
  kFile,  // A file that is not on a local disk, such as a FIFO or one on FUSE.
  kPipe,
  kTerminal,
  kSleep,
  kChild,
  kSignal,
  kMemory,   // A page fault, or the kernel's lock on the address space.
  kJvm,      // The JVM holds it, as for a collection.
  kStopped,  // By a signal or a debugger.
};
inline constexpr std::array<std::string_view, 16> kWaitReasonNames{
    "unknown", "lock",     "condition", "socket", "accept", "poll",   "disk", "file",
    "pipe",    "terminal", "sleep",     "child",  "signal", "memory", "jvm",  "stopped"};

inline std::string_view NameOf(WaitReason reason) {
  return kWaitReasonNames.at(static_cast<size_t>(reason));
}

inline const EventType& WallSampleType() {
  static const EventType type{
      "tailfin.WallSample",
      "Waiting Thread Sample",
      true,
      true,
      "sampledThread",
      {{"state", FieldKind::kString},
       {"wallTime", FieldKind::kLong, Unit::kNanoseconds},
       {"reason", FieldKind::kString, Unit::kNone, false, "Kind of Wait"},
       {"waitingFor", FieldKind::kString, Unit::kNone, false, "Lock"},
       {"owner", FieldKind::kString, Unit::kNone, false, "Owner of the Lock"},
       {"pinned", FieldKind::kString, Unit::kNone, false,
        "Virtual Thread That Holds the Carrier"}}};
  return type;
}

inline const EventType& RunnableSampleType() {
  static const EventType type{"tailfin.RunnableSample",
                              "Thread Waiting for a Processor",
                              true,
                              true,
                              "sampledThread",
                              {{"runnableTime", FieldKind::kLong, Unit::kNanoseconds}}};
  return type;
}

// The column of the weight, if the type is one of those two.
inline std::optional<size_t> SpreadWeightColumn(const EventType& type) {
  if (!type.has_duration) return std::nullopt;
  const auto field = type.name == WallSampleType().name       ? type.FindField("wallTime")
                     : type.name == RunnableSampleType().name ? type.FindField("runnableTime")
                                                              : std::nullopt;
  if (!field || type.fields[*field].kind != FieldKind::kLong) return std::nullopt;
  return kFirstField + *field;
}

// The share of a row's weight that lies before `time`. Shares of adjoining windows add up exactly.
inline Nanos WeightBefore(const EventTable& table, size_t weight_column, size_t row, Nanos time) {
  __extension__ using Wide = __int128;
  const auto weight = static_cast<Nanos>(table.columns[weight_column][row]);
  const Wide passed = Wide{time} - table.start(row);
  if (passed >= table.duration(row)) return weight;
  return passed <= 0 ? 0 : static_cast<Nanos>(passed * weight / table.duration(row));
}

// Leaves the part of a row that is in the window, which it must overlap.
inline void CutToWindow(TimeRange window, size_t weight_column, size_t row, EventTable& table) {
  if (table.duration(row) <= 0 || table.end(row) < table.start(row)) return;
  const Nanos from = std::max(window.from, table.start(row));
  const Nanos to = std::min(window.to, table.end(row));
  table.columns[weight_column][row] = static_cast<uint64_t>(
      WeightBefore(table, weight_column, row, to) - WeightBefore(table, weight_column, row, from));
  table.columns[kStart][row] = from;
  table.columns[kDuration][row] = to - from;
}

}  // namespace tailfin::model
