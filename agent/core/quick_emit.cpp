#include "agent/core/quick_emit.hpp"

#include <array>
#include <bit>
#include <utility>

#include "agent/core/writer.hpp"

namespace tailfin::agent {
namespace {

constexpr size_t kMostFields = 4;

template <class Action, size_t... kIndex>
[[gnu::always_inline]] inline void Unrolled(std::index_sequence<kIndex...>, const Action& action) {
  (action(kIndex), ...);
}

}  // namespace

// kStrings has a bit for each string field.
template <bool kHasDuration, size_t kFields, size_t kStrings>
bool Writer::EmitQuickly(EventType& type, const Value* values, wire::Ticks start) {
  constexpr size_t kWordsOffset =
      sizeof(wire::RecordHeader) + (1 + kHasDuration) * sizeof(uint64_t);
  constexpr size_t kFixedSize = kWordsOffset + kFields * sizeof(uint64_t);
  constexpr ptrdiff_t kMostBytes = kFixedSize + __builtin_popcount(kStrings) * kShortText;
  const auto each_field = [](const auto& action) __attribute__((always_inline)) {
    Unrolled(std::make_index_sequence<kFields>(), action);
  };

  ThreadState* const thread = current_thread;
  Stream* const stream = Stream::Live();
  bool is_usual = thread != nullptr && thread->stream == stream;
  each_field([&](size_t index) __attribute__((always_inline)) {
    if ((kStrings >> index & 1) == 0) return;
    is_usual =
        is_usual && values[index].string.data != nullptr && values[index].string.size <= kShortText;
  });
  if (!is_usual || thread->IsWriting() ||
      (type.triggers.load(std::memory_order_relaxed) |
       thread->calls.slot->state.load(std::memory_order_relaxed)) != 0) [[unlikely]] {
    return EmitThroughWriter(type, values, start);
  }
  Lane& lane = thread->lanes[0];
  std::atomic<uint32_t>& busy = *lane.busy;
  const uint32_t idle = busy.load(std::memory_order_relaxed);
  busy.store(idle + 1, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // As in Writer's constructor.
  const wire::Epoch epoch = stream->header().epoch.load(std::memory_order_relaxed);
  char* const record = lane.cursor;
  if (epoch != lane.epoch || epoch != type.tag.load(std::memory_order_acquire) ||
      lane.end - record < kMostBytes) [[unlikely]] {
    busy.store(idle + 2, std::memory_order_release);
    return EmitThroughWriter(type, values, start);
  }

  PrefetchForWrite(record + kPrefetchDistance);
  char* end = record + kFixedSize;
  each_field([&](size_t index) __attribute__((always_inline)) {
    char* const word = record + kWordsOffset + index * sizeof(uint64_t);
    if ((kStrings >> index & 1) == 0) {
      Put(word, values[index].integer);
    } else {
      const auto [data, size] = values[index].string;
      Put(word, uint64_t{size});
      end = PutShortText(end, data, size);
    }
  });
  const auto size = static_cast<uint32_t>(wire::RoundUpToWord(end - record));
  char* const times = Put(Put(record, size), type.id);
  const wire::Ticks now = wire::ReadTicks(wire::ClockKind::kCycleCounter);
  Put(kHasDuration ? Put(times, start != 0 ? start : now) : times, now);
  Commit(lane, record + size);
  busy.store(idle + 2, std::memory_order_release);
  return true;
}

[[gnu::noinline]] bool EmitThroughWriter(EventType& type, const Value* values, wire::Ticks start) {
  Writer writer;
  return writer && writer.Emit(type, writer.TimeSince(type, start), values);
}

EventType::EmitFunction ChooseEmitFunction(const EventType& type) {
  // A shape is its string bits under a bit that marks the number of fields.
  constexpr size_t kShapes = 2 << kMostFields;
  static constexpr auto kFunctions = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    constexpr auto shape = [](size_t index) { return std::max<size_t>(index % kShapes, 1); };
    return std::array<EventType::EmitFunction, sizeof...(kIndex)>{
        &Writer::EmitQuickly<(kIndex >= kShapes), std::bit_width(shape(kIndex)) - 1,
                             shape(kIndex) - std::bit_floor(shape(kIndex))>...};
  }
  (std::make_index_sequence<2 * kShapes>());
  if (type.field_count > kMostFields || Stream::Clock() != wire::ClockKind::kCycleCounter) {
    return EmitThroughWriter;
  }
  const size_t shape = size_t{1} << type.field_count | type.string_fields;
  return kFunctions[(type.flags & wire::kHasDuration) != 0 ? kShapes + shape : shape];
}

}  // namespace tailfin::agent
