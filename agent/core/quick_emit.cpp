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

}  // namespace

// kStrings has a bit for each string field.
template <bool kHasDuration, size_t kFields, size_t kStrings>
bool Writer::EmitQuickly(EventType& type, const Value* values, wire::Ticks start) {
  constexpr size_t kWordsOffset =
      sizeof(wire::RecordHeader) + (1 + kHasDuration) * sizeof(uint64_t);
  constexpr size_t kFixedSize = kWordsOffset + kFields * sizeof(uint64_t);
  constexpr ptrdiff_t kMostBytes = kFixedSize + __builtin_popcount(kStrings) * kShortText;
  const auto each_field = [](const auto& action) __attribute__((always_inline)) {
    return AllOf(std::make_index_sequence<kFields>(), action);
  };

  // Where a core is shared, the time goes by instructions and by branches taken. So each test
  // falls through, and several share a branch.
  ThreadState* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return EmitThroughWriter(type, values, start);
  const Stream* const stream = Stream::Live();
  if (thread->stream != stream) [[unlikely]]
    return EmitThroughWriter(type, values, start);
  Lane& lane = thread->lanes[0];
  wire::ThreadSlot& slot = *thread->calls.slot;
  std::atomic<uint32_t>& busy = slot.busy[0];
  const uint32_t idle = busy.load(std::memory_order_relaxed);
  if ((idle % 2 | type.triggers.load(std::memory_order_relaxed) |
       slot.state.load(std::memory_order_relaxed)) != 0) [[unlikely]] {
    return EmitThroughWriter(type, values, start);
  }
  busy.store(idle + 1, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // As in Writer's constructor.
  const wire::Epoch epoch = stream->header().epoch.load(std::memory_order_relaxed);
  char* const record = lane.cursor;
  const auto give_up = [&]() __attribute__((always_inline)) {
    busy.store(idle + 2, std::memory_order_release);
    return EmitThroughWriter(type, values, start);
  };
  if (epoch != lane.epoch) [[unlikely]]
    return give_up();
  if (epoch != type.tag.load(std::memory_order_acquire)) [[unlikely]]
    return give_up();
  if (lane.end - record < kMostBytes) [[unlikely]]
    return give_up();

  PrefetchForWrite(record + kPrefetchDistance);
  size_t size = kFixedSize;
  const bool is_short = each_field([&](size_t index) __attribute__((always_inline)) {
    char* const word = record + kWordsOffset + index * sizeof(uint64_t);
    if ((kStrings >> index & 1) == 0) {
      Put(word, values[index].integer);
      return true;
    }
    const auto [data, length] = values[index].string;
    if (data == nullptr) [[unlikely]]
      return false;
    if (!PutShortText(record + size, data, length)) [[unlikely]]
      return false;
    Put(word, uint64_t{length});
    size += length;
    return true;
  });
  if (!is_short) [[unlikely]]
    return give_up();
  size = wire::RoundUpToWord(size);
  char* const times = Put(record, size | uint64_t{type.id} << 32);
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
