#include "agent/core/writer.hpp"

#include <sys/prctl.h>

#include <bit>
#include <utility>

#include "agent/core/stack.hpp"
#include "agent/core/tag_cache.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/core/triggers.hpp"
#include "agent/platform/signal_mask.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tailfin::agent {
namespace {

// Shorter text is cheaper to copy than to look up.
constexpr size_t kLongString = 256;
// In nanoseconds.
constexpr int64_t kQuickFill = 100'000'000;
constexpr int64_t kLongestWait = 1'000'000'000;

// Its release store in SetThreadDescriber pairs with the acquire load in DescribeJavaThread.
constinit std::atomic<ThreadDescriber> thread_describer{nullptr};

using OsName = std::array<char, 16>;

OsName ReadOsName() {
  OsName name{};
  prctl(PR_GET_NAME, name.data());
  return name;
}

uint64_t Hash(const OsName& name) { return XXH3_64bits(name.data(), strlen(name.data())); }

// A thread that fills blocks quickly gets larger ones, so many quiet threads hold little memory.
size_t NextBlockSize(const Lane& lane, int64_t now) {
  if (lane.block == nullptr) return wire::kUnitSize;
  const size_t last = lane.end - reinterpret_cast<char*>(lane.block);
  const bool is_quick = now - lane.block_taken_at < kQuickFill;
  return std::clamp(is_quick ? last * 4 : last / 2, wire::kUnitSize, wire::kSpanSize);
}

size_t RoundUpToBlock(size_t size) {
  if (size > wire::kSpanSize) return (size + wire::kSpanSize - 1) & ~(wire::kSpanSize - 1);
  return std::bit_ceil(std::max(size, wire::kUnitSize));
}

// Waits for the daemon to release memory. False once it has done nothing for a second.
bool AwaitRelease(Stream& stream, uint32_t releases) {
  if (stream.gave_up_at.load(std::memory_order_relaxed) == releases) return false;
  const int64_t deadline = wire::SteadyNow() + kLongestWait;
  stream.layout().AddToDoorbell(stream.layout().doorbell_level());
  while (stream.header().releases.load(std::memory_order_acquire) == releases) {
    const int64_t left = deadline - wire::SteadyNow();
    if (left <= 0) {
      stream.gave_up_at.store(releases, std::memory_order_relaxed);
      return false;
    }
    const timespec timeout = wire::ToTimespec(left);
    syscall(SYS_futex, &stream.header().releases, FUTEX_WAIT, releases, &timeout);
  }
  return true;
}

// Claims `size` bytes, or failing that `least`, which then becomes `size`.
ptrdiff_t ClaimOrWait(Stream& stream, Lane& lane, bool may_wait, size_t& size, size_t least) {
  uint32_t releases = 0;
  do {
    releases = stream.header().releases.load(std::memory_order_acquire);
    // Searching a full pool for every dropped event would slow the host down.
    if (lane.full_for_size == 0 || least < lane.full_for_size || releases != lane.full_at_release) {
      for (;; size = std::max(size / 4, least)) {
        if (const ptrdiff_t unit = stream.Claim(size); unit >= 0) return unit;
        if (size == least) break;
      }
      lane.full_for_size = least;
      lane.full_at_release = releases;
    }
  } while (may_wait && AwaitRelease(stream, releases));
  return -1;
}

}  // namespace

void SetThreadDescriber(ThreadDescriber describer) {
  thread_describer.store(describer, std::memory_order_release);
}

void DescribeJavaThread(JavaThread& thread) {
  if (const auto describe = thread_describer.load(std::memory_order_acquire)) describe(thread);
}

Tag& Writer::CachedTag(uint64_t key) { return tag_cache.For(key); }

Lane* Writer::FindLane(Stream& stream, Context context) {
  ThreadState* thread = current_thread;
  if (thread == nullptr || thread->stream != &stream) {
    thread = stream.threads().Enter(context == Context::kSignalHandler);
  }
  if (thread != nullptr) {
    // Samples have blocks of their own, so one that comes before a thread has named itself does
    // not give that name to the thread's events.
    for (Lane& lane : std::span(thread->lanes).subspan(context == Context::kSignalHandler)) {
      if ((lane.busy->load(std::memory_order_relaxed) & 1) == 0) return &lane;
    }
  }
  stream.CountLoss(
      thread == nullptr ? wire::LossCause::kTooManyThreads : wire::LossCause::kNestedTooDeep, 0);
  return nullptr;
}

void Writer::NoticeRename() {
  if (lane_->block != nullptr && lane_->os_name_hash != Hash(ReadOsName())) Close(*lane_);
}

void Writer::Close(Lane& lane) {
  if (lane.block == nullptr) return;
  const uint32_t committed = lane.cursor - reinterpret_cast<char*>(lane.block);
  lane.block->committed.store(committed | wire::BlockHeader::kClosed, std::memory_order_release);
  lane.cursor = lane.end = nullptr;
  lane.block = nullptr;
}

bool Writer::TakeBlock(Lane& lane, Context context, size_t record_size) {
  const ErrnoKept errno_kept;
  ThreadState& thread = *current_thread;
  Stream& stream = *thread.stream;
  const bool may_wait = context == Context::kThread && &lane == thread.lanes.data() &&
                        stream.wait_when_full.load(std::memory_order_relaxed);
  if (lane.full_for_size == wire::kUnitSize && !may_wait &&
      lane.full_at_release == stream.header().releases.load(std::memory_order_relaxed)) {
    return false;
  }

  // A thread's first block in an epoch starts with the thread's own definition.
  const bool is_first = lane.block == nullptr;
  OsName os_name{};
  JavaThread java;
  if (is_first) {
    os_name = ReadOsName();
    DescribeJavaThread(java);
    // A chunk defines a thread once, so under a new name it needs a new id.
    const uint64_t hash = XXH3_64bits_withSeed(java.name, java.name_size, Hash(os_name));
    const uint64_t earlier = std::exchange(thread.names_hash, hash);
    if (earlier != 0 && earlier != hash) thread.trace_id = stream.threads().NewTraceId();
    lane.thread = thread.trace_id;
    lane.os_name_hash = Hash(os_name);
  }
  const uint64_t numbers[] = {static_cast<uint64_t>(thread.os_id.load()), java.id, 0};
  const std::string_view names[] = {os_name.data(), {java.name, java.name_size}};
  const Definition introduction{wire::Artifact::kThread, lane.thread, numbers, names};

  const size_t least = RoundUpToBlock(sizeof(wire::BlockHeader) + record_size +
                                      (is_first ? introduction.Size() : 0));
  if (least > std::min(wire::kMaxBlockSize, stream.layout().pool_size() / 2)) return false;
  const int64_t now = wire::ReadNanos(CLOCK_MONOTONIC_COARSE);
  size_t size = std::max(NextBlockSize(lane, now), least);
  if (size <= wire::kSpanSize) size = std::bit_floor(size);
  const ptrdiff_t unit = ClaimOrWait(stream, lane, may_wait, size, least);
  if (unit < 0) return false;

  Close(lane);
  wire::BlockHeader& block = *stream.layout().block(unit);
  block.committed.store(sizeof block, std::memory_order_relaxed);
  block.size = size;
  block.slot = thread.slot;
  block.sequence = thread.blocks_taken.load(std::memory_order_relaxed);
  thread.blocks_taken.store(block.sequence + 1, std::memory_order_relaxed);
  block.thread = lane.thread;
  block.epoch = lane.epoch;
  block.drained.settled.store(sizeof block, std::memory_order_relaxed);
  block.drained.staged_serial.store(0, std::memory_order_relaxed);
  stream.Publish(unit, size);

  lane.block = &block;
  lane.cursor = reinterpret_cast<char*>(&block + 1);
  lane.end = reinterpret_cast<char*>(&block) + size;
  lane.block_taken_at = now;
  lane.full_for_size = 0;
  if (is_first) introduction.Put(lane);
  if (is_first && &lane == thread.lanes.data()) thread.calls.slot->thread = lane.thread;
  return true;
}

size_t Writer::Definition::Size() const {
  size_t size = sizeof(wire::RecordHeader) + sizeof(wire::DefinitionHeader) + numbers.size_bytes();
  for (const std::string_view text : texts) size += sizeof(uint32_t) + text.size();
  return wire::RoundUpToWord(size);
}

void Writer::Definition::Put(Lane& lane) const {
  const auto size = static_cast<uint32_t>(Size());
  char* const end = lane.cursor + size;
  Writer::Put(end - sizeof(uint64_t), uint64_t{0});  // Equal definitions get equal padding.
  char* at = Writer::Put(lane.cursor, wire::RecordHeader{size, static_cast<uint32_t>(kind)});
  at = Writer::Put(at, wire::DefinitionHeader{id, static_cast<uint32_t>(numbers.size()),
                                              static_cast<uint32_t>(texts.size())});
  for (const uint64_t number : numbers) at = Writer::Put(at, number);
  for (const std::string_view text : texts) {
    at = std::copy(text.begin(), text.end(), Writer::Put(at, static_cast<uint32_t>(text.size())));
  }
  Commit(lane, end);
}

bool Writer::Append(Lane& lane, Context context, const Definition& definition) {
  if (!Reserve(lane, context, definition.Size())) return false;
  definition.Put(lane);
  return true;
}

bool Writer::Announce(Lane& lane, Context context, EventType& type) {
  if (!Append(lane, context, {wire::Artifact::kEventType, type.id, type.numbers, type.texts})) {
    return false;
  }
  type.tag.store(lane.epoch, std::memory_order_release);
  return true;
}

wire::TraceId Writer::UseStack(std::span<const wire::Frame> frames, bool truncated) {
  if (frames.empty()) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(frames.data()), frames.size_bytes());
  const wire::TraceId id = (XXH3_64bits(bytes.data(), bytes.size()) + 2 * uint64_t{truncated}) | 1;
  UseCached(id, [&] { Define(wire::Artifact::kStack, id, {truncated}, {bytes}); });
  return id;
}

// Long text gets an id when it comes a second time, so text that never repeats is never kept.
uint64_t Writer::StringWord(Lane& lane, Context context, std::string_view text) {
  const wire::TraceId id = XXH3_64bits(text.data(), text.size()) | wire::kStringIdBit;
  Tag& tag = CachedTag(id);
  const uint64_t announced = id ^ lane.epoch;
  const uint64_t state = tag.load(std::memory_order_acquire);
  if (state == announced) return id;
  const bool defined =
      state == ~announced && Append(lane, context, {wire::Artifact::kString, id, {}, {&text, 1}});
  tag.store(defined ? announced : ~announced, std::memory_order_release);
  return defined ? id : text.size();
}

template <bool kHasTrailer>
[[gnu::always_inline]] inline bool Writer::PutEvent(Lane& lane, Context context,
                                                    const EventType& type,
                                                    const Circumstances& circumstances,
                                                    const Value* values, const Trailer* trailer) {
  Stream& stream = *current_thread->stream;
  uint64_t words[wire::kMaxFields];
  size_t size = type.fixed_size;
  bool too_large = false;
  for (uint64_t bits = type.string_fields; bits != 0; bits &= bits - 1) {
    const int index = std::countr_zero(bits);
    const auto [data, length] = values[index].string;
    uint64_t& word = words[index] = data == nullptr ? wire::kNullString : length;
    if (data != nullptr && length >= kLongString) [[unlikely]] {
      too_large |= length > wire::kMaxStringSize;
      if (!too_large) word = StringWord(lane, context, {data, length});
    }
    if (word < wire::kNullString) size += word;
  }
  size = wire::RoundUpToWord(size);
  if constexpr (kHasTrailer) size += trailer->size;
  if (too_large || !Reserve(lane, context, size)) [[unlikely]] {
    too_large |= size > std::min(wire::kMaxBlockSize, stream.layout().pool_size() / 2);
    stream.CountLoss(too_large ? wire::LossCause::kTooLarge : wire::LossCause::kBufferFull, size);
    return false;
  }
  char* const record = lane.cursor;
  char* at = PutTimes(Put(record, wire::RecordHeader{static_cast<uint32_t>(size), type.id}), type,
                      circumstances);
  char* text = record + type.fixed_size;
  for (size_t index = 0, count = type.field_count; index < count; ++index) {
    if ((type.string_fields >> index & 1) == 0) {
      at = Put(at, values[index].integer);
      continue;
    }
    at = Put(at, words[index]);
    if (words[index] < wire::kNullString) {
      text = static_cast<char*>(mempcpy(text, values[index].string.data, words[index]));
    }
  }
  if constexpr (kHasTrailer) {
    Put(record, wire::RecordHeader{static_cast<uint32_t>(size), type.id | trailer->bits});
    memcpy(record + size - trailer->size, trailer->words, trailer->size);
  }
  Commit(lane, record + size);
  return true;
}

bool Writer::EmitAnySize(Lane& lane, Context context, const EventType& type,
                         const Circumstances& circumstances, const Value* values) {
  return PutEvent<false>(lane, context, type, circumstances, values, nullptr);
}

bool Writer::EmitWithCare(Lane& lane, Context context, EventType& type,
                          const Circumstances& circumstances, const Value* values) {
  Writer writer(lane, context);
  CallStack& calls = current_thread->calls;
  // An event that resumes its thread is recorded, and so is one that suspends it.
  const bool was_on = writer.IsThreadOn() || !type.follows_thread;
  bool committed = was_on && writer.EmitFor(calls, type, circumstances, values);
  if (const uint32_t triggers = type.triggers) {
    const Caller caller{TakeHostStack,
                        context == Context::kThread ? __builtin_frame_address(0) : nullptr};
    TestEvent(triggers, {writer, calls, caller, circumstances.stack});
    if (!was_on && writer.IsThreadOn())
      committed = writer.EmitFor(calls, type, circumstances, values);
  }
  writer.lane_ = nullptr;  // The write is the caller's to end.
  return committed;
}

bool Writer::EmitFor(CallStack& calls, EventType& type, const Circumstances& circumstances,
                     const Value* values) {
  if (failed_ ||
      (type.tag.load(std::memory_order_acquire) != epoch_ && !Announce(*lane_, context_, type))) {
    return Drop(*stream_, type.fixed_size);
  }
  const wire::ThreadSlot& owner = *calls.slot;
  Trailer trailer{};
  const auto append = [&](uint32_t bit, const auto& value) {
    memcpy(&trailer.words[trailer.size / sizeof(uint64_t)], &value, sizeof value);
    trailer.bits |= bit;
    trailer.size += sizeof value;
  };
  if (&calls != &current_thread->calls) append(wire::kWithThread, owner.thread.load());
  if ((owner.state & wire::ThreadSlot::kHasContext) != 0) append(wire::kWithContext, owner.context);
  return PutEvent<true>(*lane_, context_, type, circumstances, values, &trailer);
}

bool Writer::IsThreadOn() const {
  return (CurrentState(current_thread->calls) & wire::ThreadSlot::kOff) == 0;
}

bool Writer::Drop(Stream& stream, size_t size) {
  stream.CountLoss(wire::LossCause::kBufferFull, size);
  return false;
}

}  // namespace tailfin::agent
