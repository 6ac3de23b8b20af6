#include "tests/unit/writer/pool_reader.hpp"

#include <gtest/gtest.h>
#include <linux/membarrier.h>

#include <filesystem>
#include <utility>

#include "common/base/file.hpp"

namespace tailfin::testing {
namespace {

using wire::Artifact;

std::string_view TakeBytes(std::string_view& bytes, size_t size) {
  if (size > bytes.size()) ADD_FAILURE() << "a record ends before its content does";
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(taken.size());
  return taken;
}

template <class T>
T Take(std::string_view& bytes) {
  T value{};
  TakeBytes(bytes, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view BytesOf(const wire::BlockHeader* block) {
  return {reinterpret_cast<const char*>(block), block->size};
}

Descriptor OpenMemoryOf(pid_t child) {
  namespace fs = std::filesystem;
  for (const auto& task : fs::directory_iterator("/proc/" + std::to_string(child) + "/task")) {
    std::error_code gone;
    for (const auto& entry : fs::directory_iterator(task.path() / "fd", gone)) {
      if (fs::read_symlink(entry, gone) != "/memfd:tailfin (deleted)") continue;
      return Descriptor(open(entry.path().c_str(), O_RDWR | O_CLOEXEC));
    }
  }
  return {};
}

}  // namespace

ChildMemory::ChildMemory(pid_t child) {
  const Descriptor file = OpenMemoryOf(child);
  wire::Geometry geometry{};
  if (pread(file.get(), &geometry, sizeof geometry, offsetof(wire::Header, geometry)) < 0) {
    throw std::runtime_error("the child has no shared memory");
  }
  void* const range = mmap(nullptr, wire::Mapping::RangeSize(geometry), PROT_READ | PROT_WRITE,
                           MAP_SHARED, file.get(), 0);
  if (range == MAP_FAILED || !mapping_.Adopt(range, file.get(), geometry, {})) {
    throw std::system_error(errno, std::generic_category());
  }
}

size_t PoolReader::UnitOf(const wire::BlockHeader* block) const {
  return (block - memory_.block(0)) * sizeof *block / wire::kUnitSize;
}

std::vector<const wire::BlockHeader*> PoolReader::Blocks() const {
  std::vector<const wire::BlockHeader*> blocks;
  for (size_t span = 0; span < memory_.span_count(); ++span) {
    for (uint64_t bits = memory_.span(span) >> wire::kUnitsPerSpan; bits != 0; bits &= bits - 1) {
      blocks.push_back(memory_.block(span * wire::kUnitsPerSpan + std::countr_zero(bits)));
    }
  }
  std::ranges::sort(blocks, {},
                    [](const auto* block) { return std::pair(block->thread, block->sequence); });
  return blocks;
}

size_t PoolReader::ClaimedBytes() const {
  size_t units = 0;
  for (size_t span = 0; span < memory_.span_count(); ++span) {
    units += std::popcount(static_cast<uint32_t>(memory_.span(span)));
  }
  return units * wire::kUnitSize;
}

size_t PoolReader::TimesDefined(Artifact kind) const {
  return times_defined_.contains(kind) ? times_defined_.at(kind) : 0;
}

uint64_t PoolReader::Lost(wire::LossCause cause) const {
  return memory_.header().losses[static_cast<size_t>(cause)].events;
}

void PoolReader::AdvanceEpoch() {
  wire::Header& header = memory_.header();
  fenced_ = ++header.epoch;
  if (header.takes_expedited_barrier != 0) {
    ASSERT_EQ(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0), 0);
  }
  stragglers_.clear();
  for (uint32_t slot = 0; slot < header.slots_used; ++slot) {
    for (uint32_t lane = 0; lane < wire::kLanes; ++lane) {
      const uint32_t count = memory_.FindSlot(wire::Area::kSlots, slot)->busy[lane];
      if (count % 2 != 0) stragglers_.push_back({slot, lane, count});
    }
  }
}

bool PoolReader::HasStraggler() {
  std::erase_if(stragglers_, [&](const Straggler& straggler) {
    const wire::ThreadSlot& slot = *memory_.FindSlot(wire::Area::kSlots, straggler.slot);
    return slot.busy[straggler.lane] != straggler.count;
  });
  return !stragglers_.empty();
}

void PoolReader::Drain() {
  HasStraggler();
  ReadBlocks();
  // Another thread may have committed a definition to a block that had just been read. It did so
  // before the event that relies on it, so one more look finds it.
  const std::vector<Unresolved> found = std::exchange(unresolved_, {});
  ReadBlocks();
  for (const Unresolved& unresolved : found) Resolve(unresolved);
}

void PoolReader::ReadBlocks() {
  for (const wire::BlockHeader* const block : Blocks()) {
    const size_t unit = UnitOf(block);
    if (taken_back_.contains(unit)) continue;
    const uint32_t word = block->committed;
    const uint32_t committed = word & ~wire::BlockHeader::kClosed;
    ASSERT_TRUE(sizeof *block <= committed && committed <= block->size) << committed;
    const std::string_view records = BytesOf(block).substr(0, committed).substr(sizeof *block);
    std::string& read = read_[unit];
    ASSERT_TRUE(records.starts_with(read)) << "committed bytes have changed";
    if (block->epoch >= first_epoch_) ReadRecords(*block, records.substr(read.size()));
    read = records;
    const bool is_abandoned = block->epoch < fenced_ &&
                              std::ranges::count(stragglers_, block->slot, &Straggler::slot) == 0;
    if (word != committed || is_abandoned) taken_back_[unit] = BytesOf(block);
  }
}

void PoolReader::ReadRecords(const wire::BlockHeader& block, std::string_view records) {
  while (!records.empty()) {
    std::string_view rest = records;
    const auto [size, what] = Take<wire::RecordHeader>(rest);
    ASSERT_TRUE(size >= 16 && size % 8 == 0 && size <= records.size()) << "a record is not whole";
    rest = rest.substr(0, size - sizeof(wire::RecordHeader));
    const std::string_view record = TakeBytes(records, size);
    if (what >= wire::kFirstTypeId) {
      unresolved_.push_back({std::string(record), block.epoch, block.thread, block.slot});
      continue;
    }
    const auto kind = static_cast<Artifact>(what);
    const auto header = Take<wire::DefinitionHeader>(rest);
    ASSERT_LE(uint64_t{header.numbers} + header.texts, rest.size());
    Definition definition{std::vector<uint64_t>(header.numbers),
                          std::vector<std::string>(header.texts)};
    for (uint64_t& number : definition.numbers) number = Take<uint64_t>(rest);
    for (std::string& text : definition.texts) text = TakeBytes(rest, Take<uint32_t>(rest));
    EXPECT_LT(rest.size(), 8) << "a definition is larger than its content";
    definitions_[{block.epoch, kind, header.id}] = definition;
    if (kind == Artifact::kMethod) methods_.insert(header.id);
    ++times_defined_[kind];
  }
}

const PoolReader::Definition* PoolReader::Find(wire::Epoch epoch, Artifact kind,
                                               wire::TraceId id) const {
  const auto found = definitions_.find({epoch, kind, id});
  if (found != definitions_.end()) return &found->second;
  ADD_FAILURE() << "artifact " << id << " of kind " << static_cast<int>(kind)
                << " is not defined in the epoch of an event that names it";
  return nullptr;
}

void PoolReader::Resolve(const Unresolved& unresolved) {
  PoolEvent event;
  event.epoch = unresolved.epoch;
  event.thread = unresolved.thread;
  event.slot = unresolved.slot;
  Find(event.epoch, Artifact::kThread, event.thread);
  std::string_view rest = unresolved.record;
  const uint32_t what = Take<wire::RecordHeader>(rest).what;
  if (what == wire::kCallRecordId) {
    rest = unresolved.record;
    const auto call = Take<wire::CallRecord>(rest);
    // A call may have begun, and had its method defined, in an earlier epoch.
    EXPECT_TRUE(methods_.contains(wire::TracedId(call.method))) << "a call's method is not defined";
    event.type = "call";
    event.start = call.start;
    event.end = call.end;
    event.numbers = {call.method};
    return events.push_back(event);
  }
  const uint32_t type_id = what & ~(wire::kWithContext | wire::kWithThread);
  const Definition* const type = Find(event.epoch, Artifact::kEventType, type_id);
  if (type == nullptr) return;
  event.type = type->texts.at(0);
  event.end = event.start = Take<uint64_t>(rest);
  if ((type->numbers.at(0) & wire::kHasDuration) != 0) event.end = Take<uint64_t>(rest);
  if ((type->numbers.at(0) & wire::kHasStack) != 0) event.stack = Take<uint64_t>(rest);
  if (event.stack != 0) Find(event.epoch, Artifact::kStack, event.stack);
  std::string_view words = TakeBytes(rest, (type->numbers.size() - 1) * sizeof(uint64_t));
  for (size_t field = 1; field < type->numbers.size(); ++field) {
    const auto word = Take<uint64_t>(words);
    if (static_cast<wire::FieldKind>(type->numbers[field]) != wire::FieldKind::kString) {
      event.numbers.push_back(word);
    } else if (word < wire::kNullString) {
      event.texts.emplace_back(TakeBytes(rest, word));
    } else if (word == wire::kNullString) {
      event.texts.emplace_back("(null)");
    } else if (const Definition* const string = Find(event.epoch, Artifact::kString, word)) {
      event.texts.push_back(string->texts.at(0));
    }
  }
  TakeBytes(rest, rest.size() % 8);
  if ((what & wire::kWithThread) != 0) event.thread = Take<uint64_t>(rest);
  if ((what & wire::kWithContext) != 0) event.span = Take<wire::RequestContext>(rest).span;
  EXPECT_EQ(rest.size(), 0) << "an event is larger than its content";
  events.push_back(event);
}

void PoolReader::FreeBlocks() {
  for (const auto& [unit, bytes] : std::exchange(taken_back_, {})) {
    char* const block = reinterpret_cast<char*>(memory_.block(unit));
    EXPECT_TRUE(std::string_view(block, bytes.size()) == bytes)
        << "a writer has touched a block that had been taken back";
    memset(block, 0xdd, bytes.size());  // So that a stale record cannot pass for a new one.
    read_.erase(unit);
    const size_t first = unit % wire::kUnitsPerSpan;
    const uint64_t bits =
        wire::ClaimedBits(first, std::min(bytes.size(), wire::kSpanSize) / wire::kUnitSize);
    for (size_t span = 0; span * wire::kSpanSize < bytes.size(); ++span) {
      memory_.span(unit / wire::kUnitsPerSpan + span) &= ~(bits | wire::PublishedBit(first));
    }
  }
  ++memory_.header().releases;
  syscall(SYS_futex, &memory_.header().releases, FUTEX_WAKE, INT32_MAX);
}

void PoolReader::Rotate() {
  AdvanceEpoch();
  Drain();
  FreeBlocks();
}

}  // namespace tailfin::testing
