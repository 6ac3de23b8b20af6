// What the Java and the native probes share: traced methods, and the stacks of open calls.
//
// A probe's Component takes settings::ProbePatterns in Configure and installs its probes before it
// returns, since the answer to `set` or `attach` goes out then; Notify warns, and Fail refuses the
// change. Each probe calls EnterCall and ExitCall. Everything else happens here: --over, --callers,
// --values, --threads, --within, triggers, and the record that becomes a `jdk.MethodTrace`.
//
// Both ignore a call that comes from inside a write of the same thread, so the agent's own calls to
// a traced function do not count. They neither lock nor allocate, and leave errno alone. Before a
// thread's first write they call libc unguarded, so a probe of libc needs its own guard.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/core/call_stack.hpp"
#include "agent/core/stack.hpp"
#include "agent/core/writer.hpp"
#include "common/settings/probed_methods.hpp"

namespace tailfin::agent {

struct Probe;

// Lives as long as the process, since a running frame may call its probe at any later time.
struct TracedMethod {
  // The low half has a bit for each trigger that watches it.
  enum Role : uint32_t {
    kRecorded = 1 << 16,
    kWithin = 1 << 17,
    kWithValues = 1 << 18,
    kWithCallers = 1 << 19,
  };

  Tag tag{0};
  // Follows the settings. A call keeps the roles that its method had at entry.
  std::atomic<uint32_t> roles{0};
  uint32_t number = 0;  // From 1.
  // Leads from the number in an open call to the probe of a native method. Overloads share a
  // method, and this is the last of them. The link thread stores it before the probe's `method`.
  std::atomic<const Probe*> probe{nullptr};

  settings::Language language;
  std::string holder;
  std::string name;
  std::string descriptor;
  uint32_t modifiers = 0;
  uint32_t holder_number = 0;
  Tag* holder_tag = nullptr;

  // Whether gathering arguments and results is worth the probe's time.
  bool WantsValues() const { return (roles.load(std::memory_order_relaxed) & kWithValues) != 0; }
};

// From any thread, but not in a signal handler or a probe. Equal names and descriptors give the
// same method, whichever loader their class has. Null beyond wire::kMaxTracedMethods.
TracedMethod* DefineTracedMethod(const settings::MethodName& name, std::string_view descriptor = {},
                                 uint32_t modifiers = 0);
// `number` is one that DefineTracedMethod gave out.
inline TracedMethod& TracedMethodAt(uint32_t number);

// Gives the stack for --callers and for triggers, beginning with the traced method.
struct Caller {
  wire::TraceId (*take)(Writer& writer, const void* argument) = TakeCallerStack;
  const void* argument = nullptr;  // With none, there is no stack.
};

// Values are text, of which wire::kMaxValueSize bytes are kept. A null `data()` is no value.
struct CallEntry {
  // Tells calls of one method apart, for a probe whose exits can come out of order: say, the low
  // half of the return address's place. With 0, an exit also ends the calls above its own.
  uint32_t cookie = 0;
  VirtualThread thread = {};
  Caller caller = {};
  std::string_view receiver = {};
  std::span<const std::string_view> arguments = {};
  wire::Ticks start = 0;  // For a probe that learns of the call late; 0 means now.
};

struct CallExit {
  uint32_t cookie = 0;
  uint64_t virtual_thread = 0;
  Caller caller = {};
  std::string_view thrown = {};  // The class of the exception, or "longjmp".
  std::string_view returned = {};
};

// False if the call could not be put on the stack of open calls. A probe with cookies must then
// leave out its ExitCall; for one without, that call is harmless.
bool EnterCall(TracedMethod& method, const CallEntry& entry);
void ExitCall(TracedMethod& method, const CallExit& exit);
// For a probe that only counts: a call that has completed the count of these triggers.
void ReportCountedCall(uint32_t triggers, const CallEntry& entry);

// The fast paths, for a platform thread. They touch only general registers, and call nothing where
// the clock is the TSC. On false nothing has happened, and the probe calls the function above.
inline bool TryEnterCall(TracedMethod& method, uint32_t cookie = 0,
                         ThreadState* thread = ThreadForQuickWrite());
inline bool TryExitCall(TracedMethod& method, uint32_t cookie = 0,
                        ThreadState* thread = ThreadForQuickWrite());

// As a thread ends: records the calls that pthread_exit or a cancellation has left open.
inline constexpr std::string_view kThrownAtThreadExit = "thread exit";
void EndCallsOfThread();

namespace detail {

// By number; at 0 stands a method with no roles. An entry is stored before its number is given out.
// A full table is replaced by a larger copy, whose store releases it to the load in TracedMethodAt.
[[gnu::visibility("hidden")]] extern constinit std::atomic<TracedMethod**> traced_methods;
// --over in ticks; stored by the link thread, and a call that straddles a change gets either value.
[[gnu::visibility("hidden")]] extern constinit std::atomic<wire::Ticks> shortest_call;
// The stream that is live, or was until a detachment. Stored by the link thread.
extern constinit std::atomic<Stream*> recent_stream;

// Gives a virtual thread its slot; null if there is none left.
CallStack* AdmitVirtualThread(Writer& writer, const VirtualThread& thread);

[[gnu::always_inline]] inline bool TryPushCall(ThreadState& thread, wire::Epoch epoch,
                                               const TracedMethod& method, uint32_t cookie) {
  const CallStack& calls = thread.calls;
  wire::ThreadSlot& slot = *calls.slot;
  const uint32_t depth = slot.depth.load(std::memory_order_relaxed);
  if (depth >= calls.quick_depth || calls.epoch != epoch ||
      method.tag.load(std::memory_order_acquire) != epoch ||
      method.roles.load(std::memory_order_relaxed) != TracedMethod::kRecorded) {
    return false;
  }
  std::atomic_thread_fence(std::memory_order_release);  // See CopyStack in the daemon.
  calls.frames[depth] = {
      thread.stream->Now(), method.number, TracedMethod::kRecorded, cookie, 0, 0};
  slot.depth.store(depth + 1, std::memory_order_release);
  return true;
}

[[gnu::always_inline]] inline bool TryPopCall(ThreadState& thread, wire::Epoch epoch,
                                              const TracedMethod& method, uint32_t cookie) {
  const CallStack& calls = thread.calls;
  wire::ThreadSlot& slot = *calls.slot;
  const uint32_t top = slot.depth.load(std::memory_order_relaxed) - 1;
  if (top >= calls.quick_depth) return false;
  const wire::OpenCall& call = calls.frames[top];
  Lane& lane = thread.lanes[0];
  if (call.method != method.number || call.roles != TracedMethod::kRecorded ||
      call.cookie != cookie || lane.epoch != epoch || lane.room() < sizeof(wire::CallRecord)) {
    return false;
  }
  const wire::Ticks now = thread.stream->Now();
  if (now - call.start >= shortest_call.load(std::memory_order_relaxed)) {
    *reinterpret_cast<wire::CallRecord*>(lane.cursor) = {
        {sizeof(wire::CallRecord), wire::kCallRecordId}, call.start, now, call.method, 0};
    lane.Commit(lane.cursor + sizeof(wire::CallRecord));
  }
  // After the commit, so that the call is at every moment on the stack or in a block.
  slot.depth.store(top, std::memory_order_release);
  return true;
}

// Runs one of those two inside a write in the thread's first lane.
template <auto kChange>
[[gnu::always_inline]] inline bool TryChangeCalls(ThreadState* thread, const TracedMethod& method,
                                                  uint32_t cookie) {
  FrameMarker marker;
  if (thread == nullptr || !thread->lanes[0].TryBegin(marker)) return false;
  Lane& lane = thread->lanes[0];
  const bool is_done = kChange(*thread, lane.ReadEpoch(*thread->header), method, cookie);
  lane.End();
  return is_done;
}

}  // namespace detail

[[gnu::always_inline]] inline TracedMethod& TracedMethodAt(uint32_t number) {
  return *detail::traced_methods.load(std::memory_order_acquire)[number];
}

[[gnu::always_inline]] inline bool TryEnterCall(TracedMethod& method, uint32_t cookie,
                                                ThreadState* thread) {
  return detail::TryChangeCalls<detail::TryPushCall>(thread, method, cookie);
}
[[gnu::always_inline]] inline bool TryExitCall(TracedMethod& method, uint32_t cookie,
                                               ThreadState* thread) {
  return detail::TryChangeCalls<detail::TryPopCall>(thread, method, cookie);
}

}  // namespace tailfin::agent
