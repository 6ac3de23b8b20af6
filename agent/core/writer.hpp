// Writes definitions and events to shared memory, from any thread or signal handler, without a
// lock or an allocation.
//
// Events name artifacts by trace id. Before an event names one, its writer makes sure that the
// definition is in shared memory in this epoch:
//
//   Writer writer;
//   if (!writer) return;
//   writer.Use(klass.tag, [&] {
//     writer.Use(loader.tag, [&] { writer.Define(wire::Artifact::kClassLoader, ...); });
//     writer.Define(wire::Artifact::kClass, klass.id, {loader.id, ...}, {klass.name});
//   });
//   writer.Emit(type, {Number(klass.id)});
//
// A definition is committed first and tagged second, so a current tag proves that it can be read
// even if the process dies now. Two threads may both define; nobody waits. A Writer holds one
// epoch from start to end, and the daemon forgets nothing of that epoch until it has ended. So keep
// it short, and make one for each event. It must be a local variable, since it holds a FrameMarker.
#pragma once

#include <tailfin/tailfin.h>

#include <initializer_list>
#include <span>
#include <string_view>

#include "agent/core/event_type.hpp"
#include "agent/core/lane.hpp"
#include "agent/core/record_bytes.hpp"
#include "agent/core/stream.hpp"
#include "agent/core/tag_cache.hpp"
#include "agent/platform/processor.hpp"

namespace tailfin::agent {

using Value = tailfin_value;
inline Value Number(uint64_t number) { return tailfin_int(static_cast<int64_t>(number)); }
inline Value Text(std::string_view text) { return tailfin_text(text.data(), text.size()); }

// A write in the second context leaves the thread's first lane alone, and never waits for room.
enum class Context : bool { kThread, kSignalHandler };

// What an event holds besides its fields. `end` and `stack` count only if the type has them.
struct Circumstances {
  wire::Ticks start;
  wire::Ticks end = 0;
  wire::TraceId stack = 0;
};

// Lets the JVM agent add to a thread's definition. It runs on that thread, once in each epoch in
// which the thread writes, possibly in a signal handler.
struct JavaThread {
  uint64_t id = 0;  // 0 if it is none.
  size_t name_size = 0;
  char name[256];
};
using ThreadDescriber = void (*)(JavaThread& thread);
void SetThreadDescriber(ThreadDescriber describer);
void DescribeJavaThread(JavaThread& thread);

// For the fast paths, which use the first lane without a Writer. Null unless the calling thread has
// a slot in the live stream, with no state bit set, and there are no `triggers` to test.
[[gnu::always_inline]] inline ThreadState* ThreadForQuickWrite(uint32_t triggers = 0) {
  ThreadState* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return nullptr;
  if (thread->stream != Stream::Live()) [[unlikely]]
    return nullptr;
  if ((triggers | thread->calls.slot->state.load(std::memory_order_relaxed)) != 0) [[unlikely]]
    return nullptr;
  return thread;
}

[[gnu::always_inline]] inline char* PutTimes(char* at, const EventType& type,
                                             const Circumstances& circumstances) {
  const uint32_t flags = type.flags;
  at = PutBytes(at, circumstances.start);
  if ((flags & wire::kHasDuration) != 0) at = PutBytes(at, circumstances.end);
  if ((flags & wire::kHasStack) != 0) at = PutBytes(at, circumstances.stack);
  return at;
}

// Commits an event whose type has been announced. False if the block has too little room, or a
// string is null or long.
[[gnu::always_inline]] inline bool TryAppendEvent(Lane& lane, const EventType& type,
                                                  const Circumstances& circumstances,
                                                  const Value* values) {
  char* const record = lane.cursor;
  char* const limit = lane.end;
  const size_t fixed_size = type.fixed_size;
  if (fixed_size > static_cast<size_t>(limit - record)) [[unlikely]]
    return false;
  PrefetchForWrite(record + kPrefetchDistance);
  char* end = record + fixed_size;
  char* const words = PutTimes(record + sizeof(wire::RecordHeader), type, circumstances);
  const Value* value = values;
  for (char* at = words; at != end; ++value) at = PutBytes(at, value->integer);
  for (uint64_t strings = type.string_fields; strings != 0; strings &= strings - 1) {
    const size_t index = __builtin_ctzll(strings);
    const auto [data, size] = values[index].string;
    if (data == nullptr || limit - end < ptrdiff_t{kShortText} || !PutShortText(end, data, size))
        [[unlikely]]
      return false;
    PutBytes(words + index * sizeof(uint64_t), uint64_t{size});
    end += size;
  }
  const auto size = static_cast<uint32_t>(wire::RoundUpToWord(end - record));
  PutBytes(record, wire::RecordHeader{size, type.id});
  lane.Commit(record + size);
  return true;
}

class Writer {
 public:
  [[gnu::always_inline]] explicit Writer(Context context = Context::kThread)
      : stream_(Stream::Live()), context_(context) {
    ThreadState* const thread = current_thread;
    if (!TryFirstLane(thread, context)) [[unlikely]] {
      lane_ = stream_ != nullptr ? BeginInFreeLane() : nullptr;
      return;
    }
    JoinEpoch(thread->lanes[0], *thread->header);
    lane_ = thread->lanes.data();
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  [[gnu::always_inline]] ~Writer() {
    if (lane_ != nullptr) lane_->End();
  }

  // False if recording is off, or the thread cannot write and a loss has been counted. Nothing
  // else may be called then.
  explicit operator bool() const { return lane_ != nullptr; }

  [[gnu::always_inline]] wire::Ticks Now() const { return stream_->Now(); }
  // For an event that ends now. A start of 0 means now.
  [[gnu::always_inline]] Circumstances TimeSince(const EventType& type, wire::Ticks start) const {
    const wire::Ticks now = Now();
    return {start != 0 && (type.flags & wire::kHasDuration) != 0 ? start : now, now};
  }
  wire::Epoch epoch() const { return lane_->epoch; }
  wire::TraceId thread() const { return current_thread->trace_id; }
  const Lane& lane() const { return *lane_; }

  // Calls `define` unless the artifact has been announced in this epoch. Once a definition fails
  // for want of room, no tag is set and the event is dropped and counted.
  template <class DefineArtifact>
  [[gnu::always_inline]] void Use(Tag& tag, const DefineArtifact& define) {
    DefineUnlessTagged(tag, epoch(), define);
  }

  // The same for an artifact that has no place for a tag. Its tag lives in a fixed cache, where
  // eviction only repeats the definition.
  template <class DefineArtifact>
  void UseCached(wire::Artifact kind, wire::TraceId id, const DefineArtifact& define) {
    const TagCache::Entry entry = tag_cache.Find(kind, id, epoch());
    DefineUnlessTagged(entry.tag, entry.announced, define);
  }

  // wire::Artifact lists the numbers and texts of each kind. Names may be in the JVM's own form:
  // modified UTF-8, and classes and packages with slashes.
  void Define(wire::Artifact kind, wire::TraceId id, std::initializer_list<uint64_t> numbers,
              std::initializer_list<std::string_view> texts) {
    failed_ = failed_ || !Append({kind, id, numbers, texts});
  }

  // Announces a stack, leaf first, whose methods and modules have been. An empty one gives 0.
  wire::TraceId UseStack(std::span<const wire::Frame> frames, bool truncated);

  // Takes a value for each field. True means committed.
  [[gnu::always_inline]] bool Emit(EventType& type, const Circumstances& circumstances,
                                   const Value* values) {
    TAILFIN_AGENT_ASSERT(lane_ != nullptr, "an event was given to a Writer that holds no lane");
    Lane& lane = *lane_;
    if (!UseType(type)) [[unlikely]]
      return Drop(type.fixed_size);
    if ((type.triggers.load(std::memory_order_relaxed) |
         SlotOf(lane).state.load(std::memory_order_relaxed)) != 0) [[unlikely]] {
      return EmitAndTestTriggers(type, Circumstances(circumstances), values);
    }
    if (TryAppendEvent(lane, type, circumstances, values)) [[likely]]
      return true;
    return EmitAnySize(type, Circumstances(circumstances), values);
  }
  // An instant event without a stack.
  bool Emit(EventType& type, std::initializer_list<Value> values) {
    return Emit(type, {Now()}, values.begin());
  }

  // An event of the thread that `calls` belongs to, which may be a virtual one. No trigger sees it.
  bool EmitFor(CallStack& calls, EventType& type, const Circumstances& circumstances,
               const Value* values);
  // A record of another kind: `fill` gets the address of its `size` bytes.
  template <class Fill>
  bool EmitRecord(size_t size, const Fill& fill) {
    if (failed_ || !Reserve(size)) return Drop(size);
    fill(lane_->cursor);
    lane_->Commit(lane_->cursor + size);
    return true;
  }

  // Has the thread defined anew if its name has changed. It costs a system call; without it, a new
  // name shows from the next epoch on.
  void NoticeRename();
  // False if the thread is switched off. Ask before costly work; Emit asks too.
  bool IsThreadOn() const;
  // Makes sure that the thread has been announced in this epoch.
  bool AnnounceThread() {
    failed_ = failed_ || (lane_->block == nullptr && !TakeBlock(0));
    return !failed_;
  }
  bool has_failed() const { return failed_; }

  // Lets the daemon free the thread's block without waiting for the next epoch.
  void CloseBlock() {
    if (lane_ != nullptr) lane_->CloseBlock();
  }

 private:
  struct Definition {
    wire::Artifact kind;
    wire::TraceId id;
    std::span<const uint64_t> numbers;
    std::span<const std::string_view> texts;

    size_t Size() const;
    void CommitTo(Lane& lane) const;
  };

  // Words that follow an event's own.
  struct Trailer {
    uint32_t bits;  // wire::kWithThread, wire::kWithContext
    uint32_t size;
    uint64_t words[4];
  };

  // A slot is aligned to its size, and holds the lane's busy count.
  [[gnu::always_inline]] static const wire::ThreadSlot& SlotOf(const Lane& lane) {
    return *reinterpret_cast<const wire::ThreadSlot*>(reinterpret_cast<uintptr_t>(lane.busy) &
                                                      ~(sizeof(wire::ThreadSlot) - 1));
  }

  [[gnu::always_inline]] bool TryFirstLane(ThreadState* thread, Context context) {
    if (context != Context::kThread) return false;
    if (thread == nullptr) [[unlikely]]
      return false;
    if (thread->stream != stream_) [[unlikely]]
      return false;
    return thread->lanes[0].TryBegin(marker_);
  }
  [[gnu::always_inline]] void JoinEpoch(Lane& lane, const wire::Header& header) {
    if (const wire::Epoch epoch = lane.ReadEpoch(header); epoch != lane.epoch) [[unlikely]]
      EnterEpoch(lane, epoch);
  }
  template <class DefineArtifact>
  [[gnu::always_inline]] void DefineUnlessTagged(Tag& tag, uint64_t announced,
                                                 const DefineArtifact& define) {
    if (tag.load(std::memory_order_acquire) == announced || failed_) [[likely]] {
      return;
    }
    define();
    if (failed_) return;
    tag.store(announced, std::memory_order_release);
    Reach(Step::kTagged);
  }
  // False also if an earlier definition of this write has failed, since the event may name it.
  [[gnu::always_inline]] bool UseType(EventType& type) {
    if (failed_) [[unlikely]]
      return false;
    if (type.tag.load(std::memory_order_acquire) == epoch()) [[likely]]
      return true;
    return AnnounceType(type);
  }
  [[gnu::always_inline]] bool Reserve(size_t size) {
    return size <= lane_->room() || TakeBlock(size);
  }

  Lane* BeginInFreeLane();
  void EnterEpoch(Lane& lane, wire::Epoch epoch);
  bool TakeBlock(size_t record_size);
  bool Append(const Definition& definition);
  bool AnnounceType(EventType& type);
  uint64_t StringWord(std::string_view text);
  template <bool kHasTrailer>
  bool PutEvent(const EventType& type, const Circumstances& circumstances, const Value* values,
                const Trailer* trailer);
  bool EmitAnySize(const EventType& type, const Circumstances& circumstances, const Value* values);
  bool EmitAndTestTriggers(EventType& type, const Circumstances& circumstances,
                           const Value* values);
  bool Drop(size_t size);

  FrameMarker marker_;
  Stream* const stream_;
  Lane* lane_;
  const Context context_;
  bool failed_ = false;
};

}  // namespace tailfin::agent
