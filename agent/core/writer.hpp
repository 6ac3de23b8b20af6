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
// it short, and make one for each event.
#pragma once

#include <tailfin/tailfin.h>

#include <cstring>
#include <initializer_list>
#include <span>
#include <string_view>

#include "agent/core/event_type.hpp"
#include "agent/core/stream.hpp"
#include "agent/platform/processor.hpp"

namespace tailfin::agent {

using Value = tailfin_value;
inline Value Number(uint64_t number) { return tailfin_int(static_cast<int64_t>(number)); }
inline Value Text(std::string_view text) { return tailfin_text(text.data(), text.size()); }

inline constexpr size_t kPrefetchDistance = 1024;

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

class Writer {
 public:
  [[gnu::always_inline]] explicit Writer(Context context = Context::kThread)
      : stream_(Stream::Live()), context_(context) {
    if (stream_ == nullptr) return;
    ThreadState* const thread = current_thread;
    if (context == Context::kThread && thread != nullptr && thread->stream == stream_ &&
        !thread->IsWriting()) [[likely]] {
      lane_ = thread->lanes.data();
    } else if (lane_ = FindLane(*stream_, context); lane_ == nullptr) {
      return;
    }
    busy_ = lane_->busy->load(std::memory_order_relaxed) + 1;
    lane_->busy->store(busy_, std::memory_order_relaxed);
    // The daemon's membarrier makes this a full fence when it matters; see Header::epoch.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    epoch_ = stream_->header().epoch.load(std::memory_order_relaxed);
    if (epoch_ != lane_->epoch) [[unlikely]] {
      // The daemon may have taken the old block back.
      *lane_ = {nullptr, nullptr, nullptr, epoch_, lane_->busy, 0, 0, 0, 0, 0};
    }
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  [[gnu::always_inline]] ~Writer() {
    if (lane_ != nullptr) lane_->busy->store(busy_ + 1, std::memory_order_release);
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
  wire::Epoch epoch() const { return epoch_; }
  wire::TraceId thread() const { return current_thread->trace_id; }

  // Calls `define` unless the artifact has been announced in this epoch. Once a definition fails
  // for want of room, no tag is set and the event is dropped and counted.
  template <class DefineArtifact>
  [[gnu::always_inline]] void Use(Tag& tag, const DefineArtifact& define) {
    if (tag.load(std::memory_order_acquire) == epoch_ || failed_) [[likely]] {
      return;
    }
    define();
    if (!failed_) tag.store(epoch_, std::memory_order_release);
  }

  // The same for an artifact that has no place for a tag. Its tag lives in a fixed cache under
  // `key`, a well-mixed hash, where eviction only repeats the definition.
  template <class DefineArtifact>
  void UseCached(uint64_t key, const DefineArtifact& define) {
    Tag& tag = CachedTag(key);
    if (tag.load(std::memory_order_acquire) == (key ^ epoch_) || failed_) return;
    define();
    if (!failed_) tag.store(key ^ epoch_, std::memory_order_release);
  }

  // wire::Artifact lists the numbers and texts of each kind. Names may be in the JVM's own form:
  // modified UTF-8, and classes and packages with slashes.
  void Define(wire::Artifact kind, wire::TraceId id, std::initializer_list<uint64_t> numbers,
              std::initializer_list<std::string_view> texts) {
    failed_ = failed_ || !Append(*lane_, context_, {kind, id, numbers, texts});
  }

  // Announces a stack, leaf first, whose methods and modules have been. An empty one gives 0.
  wire::TraceId UseStack(std::span<const wire::Frame> frames, bool truncated);

  // Takes a value for each field. True means committed.
  [[gnu::always_inline]] bool Emit(EventType& type, const Circumstances& circumstances,
                                   const Value* values) {
    if (type.tag.load(std::memory_order_acquire) != epoch_ || failed_) [[unlikely]] {
      if (failed_ || !Announce(*lane_, context_, type)) return Drop(*stream_, type.fixed_size);
    }
    if ((type.triggers.load(std::memory_order_relaxed) |
         slot().state.load(std::memory_order_relaxed)) != 0) [[unlikely]] {
      return EmitWithCare(*lane_, context_, type, Circumstances(circumstances), values);
    }
    char* const record = lane_->cursor;
    char* const limit = lane_->end;
    const size_t fixed_size = type.fixed_size;
    if (fixed_size <= static_cast<size_t>(limit - record)) [[likely]] {
      // The daemon's core read these lines last, and fetching them back takes several events' time.
      PrefetchForWrite(record + kPrefetchDistance);
      char* end = record + fixed_size;
      char* const words = PutTimes(record + sizeof(wire::RecordHeader), type, circumstances);
      const Value* value = values;
      for (char* at = words; at != end; ++value) at = Put(at, value->integer);
      uint64_t strings = type.string_fields;
      for (; strings != 0; strings &= strings - 1) {
        const size_t index = __builtin_ctzll(strings);
        const auto [data, size] = values[index].string;
        if (data == nullptr || limit - end < ptrdiff_t{kShortText} ||
            !PutShortText(end, data, size))
          break;
        Put(words + index * sizeof(uint64_t), uint64_t{size});
        end += size;
      }
      if (strings == 0) [[likely]] {
        const auto size = static_cast<uint32_t>(wire::RoundUpToWord(end - record));
        Put(record, wire::RecordHeader{size, type.id});
        Commit(*lane_, record + size);
        return true;
      }
    }
    return EmitAnySize(*lane_, context_, type, Circumstances(circumstances), values);
  }
  // An instant event without a stack.
  bool Emit(EventType& type, std::initializer_list<Value> values) {
    return Emit(type, {Now()}, values.begin());
  }

  // See quick_emit.hpp.
  template <bool kHasDuration, size_t kFields, size_t kStrings>
  static bool EmitQuickly(EventType& type, const Value* values, wire::Ticks start);

  // Costs a system call. Without it, a new name shows from the next epoch on.
  void NoticeRename();

  // An event of the thread that `calls` belongs to, which may be a virtual one. No trigger sees it.
  bool EmitFor(CallStack& calls, EventType& type, const Circumstances& circumstances,
               const Value* values);
  // A record of another kind: `fill` gets the address of its `size` bytes.
  template <class Fill>
  bool EmitRecord(size_t size, const Fill& fill) {
    if (failed_ || !Reserve(*lane_, context_, size)) return Drop(*stream_, size);
    fill(lane_->cursor);
    Commit(*lane_, lane_->cursor + size);
    return true;
  }

  // False if the thread is switched off. Ask before costly work; Emit asks too.
  bool IsThreadOn() const;
  // Makes sure that the thread has been announced in this epoch.
  bool Introduce() {
    failed_ = failed_ || (lane_->block == nullptr && !TakeBlock(*lane_, context_, 0));
    return !failed_;
  }
  bool has_failed() const { return failed_; }

  // Lets the daemon free the thread's block without waiting for the next epoch.
  void CloseBlock() {
    if (lane_ != nullptr) Close(*lane_);
  }

 private:
  static constexpr size_t kShortText = 64;

  struct Definition {
    wire::Artifact kind;
    wire::TraceId id;
    std::span<const uint64_t> numbers;
    std::span<const std::string_view> texts;

    size_t Size() const;
    void Put(Lane& lane) const;
  };

  // Words that follow an event's own.
  struct Trailer {
    uint32_t bits;  // wire::kWithThread, wire::kWithContext
    uint32_t size;
    uint64_t words[4];
  };

  // Goes on with a write that another Writer holds open.
  Writer(Lane& lane, Context context)
      : stream_(current_thread->stream), lane_(&lane), epoch_(lane.epoch), context_(context) {}

  // The one that holds the lane's busy word.
  [[gnu::always_inline]] const wire::ThreadSlot& slot() const {
    return *reinterpret_cast<const wire::ThreadSlot*>(reinterpret_cast<uintptr_t>(lane_->busy) &
                                                      ~(sizeof(wire::ThreadSlot) - 1));
  }

  // The slow paths are static, so that a Writer's address is not taken and it stays in registers.
  static Lane* FindLane(Stream& stream, Context context);
  static bool TakeBlock(Lane& lane, Context context, size_t size);
  static void Close(Lane& lane);
  static bool Append(Lane& lane, Context context, const Definition& definition);
  static bool Announce(Lane& lane, Context context, EventType& type);
  static bool EmitAnySize(Lane& lane, Context context, const EventType& type,
                          const Circumstances& circumstances, const Value* values);
  template <bool kHasTrailer>
  static bool PutEvent(Lane& lane, Context context, const EventType& type,
                       const Circumstances& circumstances, const Value* values,
                       const Trailer* trailer);
  static bool EmitWithCare(Lane& lane, Context context, EventType& type,
                           const Circumstances& circumstances, const Value* values);
  static uint64_t StringWord(Lane& lane, Context context, std::string_view text);
  static bool Drop(Stream& stream, size_t size);
  static Tag& CachedTag(uint64_t key);

  [[gnu::always_inline]] static bool Reserve(Lane& lane, Context context, size_t size) {
    return size <= static_cast<size_t>(lane.end - lane.cursor) || TakeBlock(lane, context, size);
  }
  template <class T>
  [[gnu::always_inline]] static char* Put(char* at, T value) {
    memcpy(at, &value, sizeof value);
    return at + sizeof value;
  }
  [[gnu::always_inline]] static char* PutTimes(char* at, const EventType& type,
                                               const Circumstances& circumstances) {
    const uint32_t flags = type.flags;
    at = Put(at, circumstances.start);
    if ((flags & wire::kHasDuration) != 0) at = Put(at, circumstances.end);
    if ((flags & wire::kHasStack) != 0) at = Put(at, circumstances.stack);
    return at;
  }
  // Two moves that overlap, where a call of memcpy would cost a third of the event. False if the
  // text is longer than kShortText.
  [[gnu::always_inline]] static bool PutShortText(char* at, const char* data, size_t size) {
    const auto put_ends = [=](size_t width) __attribute__((always_inline)) {
      memcpy(at, data, width);
      memcpy(at + size - width, data + size - width, width);
    };
    if (size - 8 <= 8) [[likely]] {
      put_ends(8);
    } else if (size > 16) {
      if (size > kShortText) return false;
      size > 32 ? put_ends(32) : put_ends(16);
    } else if (size >= 4) {
      put_ends(4);
    } else if (size != 0) {
      put_ends(1);
      at[size / 2] = data[size / 2];
    }
    return true;
  }
  [[gnu::always_inline]] static void Commit(Lane& lane, char* end) {
    lane.cursor = end;
    lane.block->committed.store(end - reinterpret_cast<char*>(lane.block),
                                std::memory_order_release);
  }

  Stream* const stream_;
  Lane* lane_ = nullptr;
  wire::Epoch epoch_ = 0;
  uint32_t busy_ = 0;
  const Context context_;
  bool failed_ = false;
};

}  // namespace tailfin::agent
