#include "agent/core/quick_emit.hpp"

#include <array>
#include <bit>
#include <utility>

#include "agent/core/writer.hpp"

namespace tailfin::agent {
namespace {

constexpr size_t kMostFields = 4;

template <class Action, size_t... kIndex>
[[gnu::always_inline]] inline bool AllOf(std::index_sequence<kIndex...>, const Action& action) {
  return (action(kIndex) && ...);
}

// What TryAppendEvent does, without its loops. kStrings has a bit for each string field.
template <bool kHasDuration, size_t kFields, size_t kStrings>
[[gnu::always_inline]] inline bool TryAppendShape(Lane& lane, const EventType& type,
                                                  const Value* values, wire::Ticks start) {
  constexpr size_t kWordsOffset =
      sizeof(wire::RecordHeader) + (1 + kHasDuration) * sizeof(uint64_t);
  constexpr size_t kFixedSize = kWordsOffset + kFields * sizeof(uint64_t);
  constexpr size_t kMostBytes = kFixedSize + __builtin_popcount(kStrings) * kShortText;
  char* const record = lane.cursor;
  if (lane.room() < kMostBytes) [[unlikely]]
    return false;

  PrefetchForWrite(record + kPrefetchDistance);
  size_t size = kFixedSize;
  const auto put_field = [&](size_t index) __attribute__((always_inline)) {
    char* const word = record + kWordsOffset + index * sizeof(uint64_t);
    if ((kStrings >> index & 1) == 0) {
      PutBytes(word, values[index].integer);
      return true;
    }
    const auto [data, length] = values[index].string;
    if (data == nullptr) [[unlikely]]
      return false;
    if (!PutShortText(record + size, data, length)) [[unlikely]]
      return false;
    PutBytes(word, uint64_t{length});
    size += length;
    return true;
  };
  if (!AllOf(std::make_index_sequence<kFields>(), put_field)) [[unlikely]]
    return false;
  size = wire::RoundUpToWord(size);
  char* const times = PutBytes(record, size | uint64_t{type.id} << 32);
  const wire::Ticks now = wire::ReadTicks(wire::ClockKind::kCycleCounter);
  PutBytes(kHasDuration ? PutBytes(times, start != 0 ? start : now) : times, now);
  lane.Commit(record + size);
  return true;
}

[[gnu::always_inline]] inline bool TryAppendAnyShape(Lane& lane, const EventType& type,
                                                     const Value* values, wire::Ticks start) {
  const wire::Ticks now = wire::ReadTicks(wire::ClockKind::kCycleCounter);
  const bool has_start = start != 0 && (type.flags & wire::kHasDuration) != 0;
  return TryAppendEvent(lane, type, {has_start ? start : now, now}, values);
}

[[gnu::always_inline]] inline bool IsAnnounced(const Lane& lane, const EventType& type,
                                               wire::Epoch epoch) {
  if (epoch != lane.epoch) [[unlikely]]
    return false;
  return __builtin_expect(epoch == type.tag.load(std::memory_order_acquire), true);
}

// Where a core is shared, the time goes by instructions and by branches taken. So in the usual case
// each test falls through.
template <auto kTryAppend>
bool EmitQuickly(EventType& type, const Value* values, wire::Ticks start) {
  ThreadState* const thread = ThreadForQuickWrite(type.triggers.load(std::memory_order_relaxed));
  if (thread != nullptr) [[likely]] {
    Lane& lane = thread->lanes[0];
    if (FrameMarker marker; lane.TryBegin(marker)) [[likely]] {
      if (IsAnnounced(lane, type, lane.ReadEpoch(*thread->header))) [[likely]] {
        if (kTryAppend(lane, type, values, start)) [[likely]] {
          lane.End();
          return true;
        }
      }
      lane.End();
    }
  }
  return EmitThroughWriter(type, values, start);
}

}  // namespace

[[gnu::noinline]] bool EmitThroughWriter(EventType& type, const Value* values, wire::Ticks start) {
  Writer writer;
  return writer && writer.Emit(type, writer.TimeSince(type, start), values);
}

EventType::EmitFunction ChooseEmitFunction(const EventType& type) {
  // A shape is a number: a bit for each field, set for a string, and then one set bit as an end.
  constexpr size_t kShapes = 2 << kMostFields;
  static constexpr auto kFunctions = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    constexpr auto shape = [](size_t index) { return std::max<size_t>(index % kShapes, 1); };
    return std::array<EventType::EmitFunction, sizeof...(kIndex)>{
        &EmitQuickly<TryAppendShape<(kIndex >= kShapes), std::bit_width(shape(kIndex)) - 1,
                                    shape(kIndex) - std::bit_floor(shape(kIndex))>>...};
  }
  (std::make_index_sequence<2 * kShapes>());
  if (Stream::Clock() != wire::ClockKind::kCycleCounter) return EmitThroughWriter;
  if (type.field_count > kMostFields) return EmitQuickly<TryAppendAnyShape>;
  const size_t shape = size_t{1} << type.field_count | type.string_fields;
  return kFunctions[(type.flags & wire::kHasDuration) != 0 ? kShapes + shape : shape];
}

}  // namespace tailfin::agent
