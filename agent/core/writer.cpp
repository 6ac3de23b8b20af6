#include "agent/core/writer.hpp"

#include <sys/prctl.h>

#include <bit>
#include <optional>
#include <utility>

#include "agent/core/abandoned_writes.hpp"
#include "agent/core/stack.hpp"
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

uint64_t HashOfNames(const JavaThread& java, uint64_t os_name_hash) {
  return XXH3_64bits_withSeed(java.name, java.name_size, os_name_hash);
}

int64_t CoarseNow() {
  if constexpr (kIsChecked) {
    if (test_hooks.now != nullptr) return test_hooks.now();
  }
  return wire::ReadNanos(CLOCK_MONOTONIC_COARSE);
}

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

size_t LargestBlock(const Stream& stream) {
  return std::min(wire::kMaxBlockSize, stream.layout().pool_size() / 2);
}

// Searching a full pool for every dropped event would slow the host down.
bool IsKnownFull(const Lane& lane, size_t size, uint32_t releases) {
  return lane.full_for_size != 0 && size >= lane.full_for_size && releases == lane.full_at_release;
}

// Waits for the daemon to release memory. False once it has done nothing for a second.
bool AwaitRelease(Stream& stream, uint32_t releases) {
  if (stream.gave_up_at.load(std::memory_order_relaxed) == releases) return false;
  const int64_t deadline = CoarseNow() + kLongestWait;
  stream.layout().AddToDoorbell(stream.layout().doorbell_level());
  while (stream.header().releases.load(std::memory_order_acquire) == releases) {
    const int64_t left = deadline - CoarseNow();
    if (left <= 0) {
      stream.gave_up_at.store(releases, std::memory_order_relaxed);
      return false;
    }
    const timespec timeout = wire::ToTimespec(left);
    syscall(SYS_futex, &stream.header().releases, FUTEX_WAIT, releases, &timeout);
  }
  return true;
}

// Leaves all zeros if the lane's epoch has ended: the daemon may then have looked at the counts
// before they had these values.
void NoteBusyCounts(const ThreadState& thread, Lane& lane) {
  for (size_t index = 0; index < wire::kLanes; ++index) {
    lane.busy_when_taken[index] = *thread.lanes[index].busy;
  }
  if (thread.stream->header().epoch != lane.epoch) lane.busy_when_taken = {};
}

// Whether some write of this thread has lasted from the taking of the lane's block until now.
bool HasLastingWrite(const ThreadState& thread, const Lane& lane) {
  for (size_t index = 0; index < wire::kLanes; ++index) {
    const uint32_t count = lane.busy_when_taken[index];
    if (count % 2 != 0 && count == *thread.lanes[index].busy) return true;
  }
  return false;
}

// Gives the lane a new block of at least `least` bytes, and closes its old one. False if the pool
// has no room.
bool TryReplaceBlock(ThreadState& thread, Lane& lane, size_t least) {
  Stream& stream = *thread.stream;
  const int64_t now = CoarseNow();
  size_t size = std::max(NextBlockSize(lane, now), least);
  if (size <= wire::kSpanSize) size = std::bit_floor(size);

  // A write that is abandoned just after a claim, before the lane has noted it, loses the block for
  // good. Blocking signals prevents that, but is too slow to do for hosts that never abandon one.
  std::optional<SignalsBlocked> undisturbed;
  if (HasAbandonedWrites()) undisturbed.emplace();
  ptrdiff_t unit = stream.Claim(size);
  while (unit < 0 && size > least) unit = stream.Claim(size = std::max(size / 4, least));
  if (unit < 0) return false;
  lane.claimed_unit = unit;
  CompilerFence();
  lane.claimed_size = size;
  CompilerFence();
  Reach(Step::kClaimed);

  lane.CloseBlock();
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
  Reach(Step::kPublished);

  lane.claimed_size = 0;
  NoteBusyCounts(thread, lane);
  lane.block = &block;
  lane.cursor = reinterpret_cast<char*>(&block + 1);
  lane.end = reinterpret_cast<char*>(&block) + size;
  lane.block_taken_at = now;
  lane.full_for_size = 0;
  return true;
}

bool ReplaceBlock(ThreadState& thread, Lane& lane, size_t least, bool may_wait) {
  Stream& stream = *thread.stream;
  uint32_t releases = 0;
  do {
    releases = stream.header().releases.load(std::memory_order_acquire);
    if (IsKnownFull(lane, least, releases)) continue;
    if (TryReplaceBlock(thread, lane, least)) return true;
    lane.full_for_size = least;
    lane.full_at_release = releases;
  } while (may_wait && AwaitRelease(stream, releases));
  return false;
}

}  // namespace

void SetThreadDescriber(ThreadDescriber describer) {
  thread_describer.store(describer, std::memory_order_release);
}

void DescribeJavaThread(JavaThread& thread) {
  if (const auto describe = thread_describer.load(std::memory_order_acquire)) describe(thread);
}

Lane* Writer::BeginInFreeLane() {
  const bool in_handler = context_ == Context::kSignalHandler;
  ThreadState* thread = current_thread;
  if (thread == nullptr || thread->stream != stream_) thread = stream_->threads().Enter(in_handler);
  if (thread == nullptr) {
    stream_->CountLoss(wire::LossCause::kTooManyThreads, 0);
    return nullptr;
  }
  marker_.Clear();  // An abandoned write may have had its marker at this very address.
  if (thread->IsWritingInAnyLane()) MendAbandonedWrites(*thread, in_handler);
  // Samples have blocks of their own, so one that comes before a thread has named itself does not
  // give that name to the thread's events.
  for (Lane& lane : std::span(thread->lanes).subspan(in_handler ? 1 : 0)) {
    if (!lane.TryBegin(marker_)) continue;
    TAILFIN_AGENT_ASSERT(*lane.busy % 2 != 0 || stream_->is_retired(),
                         "a lane was marked busy although no write held it");
    JoinEpoch(lane, stream_->header());
    return &lane;
  }
  stream_->CountLoss(wire::LossCause::kNestedTooDeep, 0);
  return nullptr;
}

// The lane's block is of an earlier epoch, so the daemon may have taken it back, and it must not be
// touched. But the daemon takes none from a thread that has a write in progress. If one has lasted
// all this time, as on a suspended coroutine, the block is still ours, and would leak unless
// closed.
void Writer::EnterEpoch(Lane& lane, wire::Epoch epoch) {
  const ThreadState& thread = *current_thread;
  if (lane.block != nullptr && thread.stream == stream_ && HasLastingWrite(thread, lane)) {
    const SignalsBlocked other_write_stays_suspended;
    if (HasLastingWrite(thread, lane) && !stream_->is_retired()) lane.CloseBlock();
  }
  lane.ForgetBlock();
  lane.epoch = epoch;
  lane.full_for_size = 0;
}

void Writer::NoticeRename() {
  if (lane_->block == nullptr) return;
  const uint64_t os_name_hash = Hash(ReadOsName());
  JavaThread java;
  DescribeJavaThread(java);
  // Another lane may have seen the new name first, and given the thread its new id.
  if (lane_->os_name_hash != os_name_hash || lane_->thread != current_thread->trace_id ||
      current_thread->names_hash != HashOfNames(java, os_name_hash)) {
    lane_->CloseBlock();
  }
}

bool Writer::TakeBlock(size_t record_size) {
  const ErrnoKept errno_kept;
  Lane& lane = *lane_;
  ThreadState& thread = *current_thread;
  // A signal handler that has interrupted this write may have moved the thread to a new stream.
  if (thread.stream != stream_) return false;
  TAILFIN_AGENT_ASSERT(&lane >= thread.lanes.data() && &lane <= &thread.lanes.back(),
                       "a Writer was used on another thread than its own");
  const bool is_own_lane = &lane == thread.lanes.data();
  const bool may_wait = is_own_lane && stream_->wait_when_full.load(std::memory_order_relaxed);
  if (!may_wait && IsKnownFull(lane, wire::kUnitSize,
                               stream_->header().releases.load(std::memory_order_relaxed))) {
    return false;
  }

  // A lane's first block in an epoch starts with the definition of its thread.
  const bool is_first = lane.block == nullptr;
  OsName os_name{};
  JavaThread java;
  if (is_first) {
    os_name = ReadOsName();
    DescribeJavaThread(java);
    // A chunk defines a thread once, so under a new name it needs a new id.
    const uint64_t hash = HashOfNames(java, Hash(os_name));
    const uint64_t earlier = std::exchange(thread.names_hash, hash);
    if (earlier != 0 && earlier != hash) thread.trace_id = stream_->threads().NewTraceId();
    lane.thread = thread.trace_id;
    lane.os_name_hash = Hash(os_name);
  }
  const uint64_t numbers[] = {static_cast<uint64_t>(thread.os_id.load()), java.id, 0};
  const std::string_view names[] = {os_name.data(), {java.name, java.name_size}};
  const Definition of_thread{wire::Artifact::kThread, lane.thread, numbers, names};

  const size_t least =
      RoundUpToBlock(sizeof(wire::BlockHeader) + record_size + (is_first ? of_thread.Size() : 0));
  if (least > LargestBlock(*stream_) || !ReplaceBlock(thread, lane, least, may_wait)) return false;
  if (is_first) of_thread.CommitTo(lane);
  if (is_first && is_own_lane) thread.calls.slot->thread = lane.thread;
  return true;
}

size_t Writer::Definition::Size() const {
  size_t size = sizeof(wire::RecordHeader) + sizeof(wire::DefinitionHeader) + numbers.size_bytes();
  for (const std::string_view text : texts) size += sizeof(uint32_t) + text.size();
  return wire::RoundUpToWord(size);
}

void Writer::Definition::CommitTo(Lane& lane) const {
  const auto size = static_cast<uint32_t>(Size());
  char* const end = lane.cursor + size;
  PutBytes(end - sizeof(uint64_t), uint64_t{0});  // Equal definitions get equal padding.
  char* at = PutBytes(lane.cursor, wire::RecordHeader{size, static_cast<uint32_t>(kind)});
  at = PutBytes(at, wire::DefinitionHeader{id, static_cast<uint32_t>(numbers.size()),
                                           static_cast<uint32_t>(texts.size())});
  for (const uint64_t number : numbers) at = PutBytes(at, number);
  for (const std::string_view text : texts) {
    at = std::copy(text.begin(), text.end(), PutBytes(at, static_cast<uint32_t>(text.size())));
  }
  lane.Commit(end);
}

bool Writer::Append(const Definition& definition) {
  TAILFIN_AGENT_ASSERT(lane_ != nullptr, "a definition was given to a Writer that holds no lane");
  if (!Reserve(definition.Size())) return false;
  definition.CommitTo(*lane_);
  return true;
}

bool Writer::AnnounceType(EventType& type) {
  if (!Append({wire::Artifact::kEventType, type.id, type.numbers, type.texts})) return false;
  type.tag.store(epoch(), std::memory_order_release);
  Reach(Step::kTagged);
  return true;
}

wire::TraceId Writer::UseStack(std::span<const wire::Frame> frames, bool truncated) {
  if (frames.empty()) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(frames.data()), frames.size_bytes());
  // The id is never 0, and differs between the whole and the truncated form of the same frames.
  const wire::TraceId id = (XXH3_64bits(bytes.data(), bytes.size()) + 2 * uint64_t{truncated}) | 1;
  UseCached(wire::Artifact::kStack, id,
            [&] { Define(wire::Artifact::kStack, id, {truncated}, {bytes}); });
  return id;
}

// Gives the word that stands for long text in a record: its id, or its length if it goes inline.
// Text gets an id only when it comes a second time, so the daemon never keeps text that does not
// repeat. The inverse of the usual tag says that it has come once.
uint64_t Writer::StringWord(std::string_view text) {
  const wire::TraceId id = XXH3_64bits(text.data(), text.size()) | wire::kStringIdBit;
  const auto [tag, announced] = tag_cache.Find(wire::Artifact::kString, id, epoch());
  const uint64_t state = tag.load(std::memory_order_acquire);
  if (state == announced) return id;
  const bool defined = state == ~announced && Append({wire::Artifact::kString, id, {}, {&text, 1}});
  tag.store(defined ? announced : ~announced, std::memory_order_release);
  if (defined) Reach(Step::kTagged);
  return defined ? id : text.size();
}

template <bool kHasTrailer>
[[gnu::always_inline]] inline bool Writer::PutEvent(const EventType& type,
                                                    const Circumstances& circumstances,
                                                    const Value* values, const Trailer* trailer) {
  uint64_t words[wire::kMaxFields];
  size_t size = type.fixed_size;
  bool too_large = false;
  for (uint64_t bits = type.string_fields; bits != 0; bits &= bits - 1) {
    const int index = std::countr_zero(bits);
    const auto [data, length] = values[index].string;
    uint64_t& word = words[index] = data == nullptr ? wire::kNullString : length;
    if (data != nullptr && length >= kLongString) [[unlikely]] {
      too_large |= length > wire::kMaxStringSize;
      if (!too_large) word = StringWord({data, length});
    }
    if (word < wire::kNullString) size += word;
  }
  size = wire::RoundUpToWord(size);
  if constexpr (kHasTrailer) size += trailer->size;
  if (too_large || !Reserve(size)) [[unlikely]] {
    too_large |= size > LargestBlock(*stream_);
    stream_->CountLoss(too_large ? wire::LossCause::kTooLarge : wire::LossCause::kBufferFull, size);
    return false;
  }
  Lane& lane = *lane_;
  char* const record = lane.cursor;
  char* at = PutTimes(PutBytes(record, wire::RecordHeader{static_cast<uint32_t>(size), type.id}),
                      type, circumstances);
  char* text = record + type.fixed_size;
  for (size_t index = 0, count = type.field_count; index < count; ++index) {
    if ((type.string_fields >> index & 1) == 0) {
      at = PutBytes(at, values[index].integer);
      continue;
    }
    at = PutBytes(at, words[index]);
    if (words[index] < wire::kNullString) {
      text = static_cast<char*>(mempcpy(text, values[index].string.data, words[index]));
    }
  }
  if constexpr (kHasTrailer) {
    PutBytes(record, wire::RecordHeader{static_cast<uint32_t>(size), type.id | trailer->bits});
    memcpy(record + size - trailer->size, trailer->words, trailer->size);
  }
  lane.Commit(record + size);
  return true;
}

bool Writer::EmitAnySize(const EventType& type, const Circumstances& circumstances,
                         const Value* values) {
  return PutEvent<false>(type, circumstances, values, nullptr);
}

// For a type that a trigger watches, and for a thread that is switched off or has a request
// context.
bool Writer::EmitAndTestTriggers(EventType& type, const Circumstances& circumstances,
                                 const Value* values) {
  CallStack& calls = current_thread->calls;
  // An event that resumes its thread is recorded, and so is one that suspends it.
  const bool was_on = IsThreadOn() || !type.follows_thread;
  bool committed = was_on && EmitFor(calls, type, circumstances, values);
  if (const uint32_t triggers = type.triggers) {
    const Caller caller{TakeCallerStack,
                        context_ == Context::kThread ? __builtin_frame_address(0) : nullptr};
    TestEvent(triggers, {*this, calls, caller, circumstances.stack});
    if (!was_on && IsThreadOn()) committed = EmitFor(calls, type, circumstances, values);
  }
  return committed;
}

bool Writer::EmitFor(CallStack& calls, EventType& type, const Circumstances& circumstances,
                     const Value* values) {
  if (!UseType(type)) return Drop(type.fixed_size);
  const wire::ThreadSlot& owner = *calls.slot;
  Trailer trailer{};
  const auto append = [&](uint32_t bit, const auto& value) {
    memcpy(&trailer.words[trailer.size / sizeof(uint64_t)], &value, sizeof value);
    trailer.bits |= bit;
    trailer.size += sizeof value;
  };
  if (&calls != &current_thread->calls) append(wire::kWithThread, owner.thread.load());
  if ((owner.state & wire::ThreadSlot::kHasContext) != 0) append(wire::kWithContext, owner.context);
  return PutEvent<true>(type, circumstances, values, &trailer);
}

bool Writer::IsThreadOn() const { return (StateOfRunningThread() & wire::ThreadSlot::kOff) == 0; }

bool Writer::Drop(size_t size) {
  stream_->CountLoss(wire::LossCause::kBufferFull, size);
  return false;
}

}  // namespace tailfin::agent
