#include "format/model/loss.hpp"

#include <numeric>

namespace tailfin::model {

const EventType& LossType() {
  static const EventType type{
      .name = std::string(kLossTypeName),
      .label = "Data Loss",
      .has_duration = true,
      .fields = {{"amount", FieldKind::kLong, Unit::kBytes, true, "Amount"},
                 {"total", FieldKind::kLong, Unit::kBytes, true, "Total"},
                 {"count", FieldKind::kLong, Unit::kNone, true, "Events Lost"},
                 {"cause", FieldKind::kString, Unit::kNone, false, "Cause"}}};
  return type;
}

void AddLoss(const Loss& loss, EventTable& table, Strings& strings) {
  table.AddRow({static_cast<uint64_t>(loss.range.from),
                static_cast<uint64_t>(std::max<Nanos>(loss.range.to - loss.range.from, 0)), kNone,
                kNone, loss.bytes, loss.total_bytes, loss.events, strings.Add(loss.cause)});
}

uint64_t CountDropped(const Constants& constants, const Batch& batch) {
  uint64_t dropped = 0;
  for (const EventTable& table : batch.tables) {
    const EventType& type = constants.types[table.type];
    if (type.name != kLossTypeName) continue;
    const auto count = type.FindField("count");
    // The JDK's own event has no count; each stands for at least one lost event.
    if (!count) {
      dropped += table.rows();
      continue;
    }
    const Column& counts = table.columns[kFirstField + *count];
    dropped = std::accumulate(counts.begin(), counts.end(), dropped);
  }
  return dropped;
}

}  // namespace tailfin::model
