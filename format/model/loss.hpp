// Loss is an event like any other, so it survives every filter, window and conversion.
#pragma once

#include <cstdint>
#include <string_view>

#include "format/model/batch.hpp"

namespace tailfin::model {

inline constexpr std::string_view kLossTypeName = "jdk.DataLoss";

struct Loss {
  TimeRange range;
  std::string_view cause;
  uint64_t events = 0;  // 0 marks a gap of unknown size.
  uint64_t bytes = 0;
  uint64_t total_bytes = 0;  // Since the stream began.
};

// The JDK's type, with the fields `count` and `cause` added.
const EventType& LossType();

// `table` has LossType.
void AddLoss(const Loss& loss, EventTable& table, Strings& strings);

uint64_t CountDropped(const Constants& constants, const Batch& batch);

}  // namespace tailfin::model
