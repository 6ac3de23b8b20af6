// A producer and the daemon's view of its memory, in one process.
#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "daemon/ingest/memory_barrier.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "tests/programs/rogue/fake_agent.hpp"
#include "tests/support/events.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

// A barrier that passes when the test says so.
class ManualBarrier final : public daemon::MemoryBarrier {
 public:
  Ticket Request(bool /*is_expedited*/) override { return ++requested_; }
  bool HasPassed(Ticket ticket) override { return is_instant || ticket <= passed_; }
  void Pass() { passed_ = requested_; }

  bool is_instant = true;

 private:
  Ticket requested_ = 0;
  Ticket passed_ = 0;
};

class Producer : public FakeAgent {
 public:
  static constexpr uint32_t kTickType = wire::kFirstTypeId;

  // The definitions of thread 1 and of the event type app.Tick, which has a number and a class.
  static std::string Definitions() {
    using wire::FieldKind;
    return DefinitionRecord(wire::Artifact::kThread, 1, {101}, {"main"}) +
           DefinitionRecord(wire::Artifact::kEventType, kTickType,
                            {0, wire::FieldShape(FieldKind::kLong, wire::Unit::kNone),
                             wire::FieldShape(FieldKind::kClass, wire::Unit::kNone)},
                            {"app.Tick", "", "number", "class"});
  }
  static std::string Class(wire::TraceId id, const std::string& name) {
    return DefinitionRecord(wire::Artifact::kClass, id, {0, 0, 0, 0}, {name});
  }
  // They are numbered from 0.
  std::string Ticks(int count, wire::TraceId klass = 0) {
    std::string records;
    while (count-- > 0) {
      records += Record(kTickType, {static_cast<uint64_t>(Clock::Real().SteadyNow()),
                                    static_cast<uint64_t>(emitted_++), klass});
    }
    return records;
  }
  int emitted() const { return emitted_; }

  // A block of one span that stays open, for the thread in this slot.
  wire::BlockHeader& OpenBlock(uint32_t slot_index, std::string_view records = "") {
    size_t span = 0;
    while (layout().span(span) != 0) ++span;
    Slot(slot_index);
    Publish(records);
    wire::BlockHeader& block = *layout().block(span * wire::kUnitsPerSpan);
    block.slot = slot_index;
    block.committed &= ~wire::BlockHeader::kClosed;
    return block;
  }
  static void Commit(wire::BlockHeader& block, std::string_view records) {
    records.copy(reinterpret_cast<char*>(&block) + block.committed, records.size());
    block.committed += records.size();
  }

  wire::ThreadSlot& Slot(uint32_t index) {
    wire::ThreadSlot& slot = *layout().OpenSlot(wire::Area::kSlots, index);
    layout().header().slots_used = std::max(layout().header().slots_used.load(), index + 1);
    return slot;
  }
  size_t CountSpansInUse() const {
    size_t count = 0;
    for (size_t span = 0; span < layout().span_count(); ++span) count += layout().span(span) != 0;
    return count;
  }

  const std::shared_ptr<const daemon::SharedMemory> memory =
      std::make_shared<const daemon::SharedMemory>(file());

 private:
  int emitted_ = 0;
};

inline Recording ReadChunks(std::string_view bytes) {
  if (bytes.empty()) return {};
  const File file = FileWith(bytes);
  return Recording::Load("/proc/self/fd/" + std::to_string(file.fd()));
}

inline std::vector<int64_t> TickNumbers(const Recording& recording) {
  std::vector<int64_t> numbers;
  for (const Event& event : recording.OfType("app.Tick")) numbers.push_back(event.Number("number"));
  std::ranges::sort(numbers);
  return numbers;
}

inline std::vector<int64_t> FirstNumbers(int count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace tailfin::testing
