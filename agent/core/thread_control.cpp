#include "agent/core/thread_control.hpp"

#include <sys/prctl.h>

#include <forward_list>

#include "agent/core/calls.hpp"
#include "agent/core/java_ids.hpp"
#include "agent/core/stack.hpp"
#include "agent/core/triggers.hpp"
#include "agent/platform/signal_mask.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::agent {
namespace {

using wire::ThreadSlot;

// SelectThreads stores these and then sets kRecheck; a thread clears that and then loads them.
constinit std::atomic<const std::string*> thread_pattern{nullptr};
constinit std::atomic<bool> has_within{false};

// Its store releases what the finder needs to the load in FindMountedThread.
constinit std::atomic<MountedThreadFinder> mounted_thread_finder{nullptr};

bool FindMountedThread(JavaThread& thread) {
  const MountedThreadFinder find = mounted_thread_finder;
  return find != nullptr && find(thread);
}

// Null unless the virtual thread has a slot. A signal can come while it is being given one.
CallStack* CallsOf(const JavaThread& thread) {
  CallStack* const calls = current_thread->stream->calls().FindVirtual(thread.id);
  return calls != nullptr && calls->slot != nullptr ? calls : nullptr;
}

std::string_view NameOf(const JavaThread& thread) { return {thread.name, thread.name_size}; }

bool IsSelected(const std::string& pattern) {
  const ErrnoKept errno_kept;
  JavaThread java;
  DescribeJavaThread(java);
  if (java.id != 0) return settings::MatchesPattern(pattern, NameOf(java));
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  return settings::MatchesOsThread(pattern, name);
}

void MarkAll(Stream& stream) {
  stream.layout().ForEachSlot([](ThreadSlot& slot) { slot.state |= ThreadSlot::kRecheck; });
}

void SetBit(ThreadSlot& slot, uint32_t bit, bool is_set) {
  if (((slot.state & bit) != 0) != is_set) slot.state ^= bit;
}

}  // namespace

void SelectThreads(Stream& stream, const settings::Settings& settings) {
  // Each distinct pattern stays, since a thread may still be reading it.
  static auto& patterns = *new std::forward_list<std::string>;
  const auto found = std::ranges::find(patterns, settings.threads);
  const std::string& pattern =
      found != patterns.end() ? *found : patterns.emplace_front(settings.threads);
  thread_pattern = pattern.empty() ? nullptr : &pattern;
  has_within = !settings.within.empty();
  MarkAll(stream);
}

void RecheckThreads(Stream& stream) {
  if (thread_pattern != nullptr) MarkAll(stream);
}

uint32_t CurrentState(CallStack& calls, const VirtualThread* newcomer) {
  ThreadSlot& slot = *calls.slot;
  const uint32_t state = slot.state.load(std::memory_order_relaxed);
  if ((state & ThreadSlot::kRecheck) == 0) return state;
  slot.state &= ~ThreadSlot::kRecheck;
  const std::string* const pattern = thread_pattern;
  if (pattern == nullptr || &calls == &current_thread->calls) {
    SetBit(slot, ThreadSlot::kUnselected, pattern != nullptr && !IsSelected(*pattern));
  } else if (newcomer != nullptr) {
    SetBit(slot, ThreadSlot::kUnselected, !settings::MatchesPattern(*pattern, newcomer->name));
  }
  SetBit(slot, ThreadSlot::kOutside, has_within && calls.within == 0);
  return slot.state;
}

void SetRequestContext(const wire::RequestContext& context, const VirtualThread& thread) {
  Writer writer;
  if (!writer) return;
  CallStacks& stacks = current_thread->stream->calls();
  CallStack* calls = thread.id == 0 ? &current_thread->calls : stacks.FindVirtual(thread.id);
  // Threads that end with a context must leave slots for calls.
  if (calls == nullptr && !context.empty() &&
      stacks.virtual_count() < wire::kMaxVirtualThreads / 2) {
    calls = detail::AdmitVirtualThread(writer, thread);
  }
  if (calls == nullptr) return;
  // A signal handler of this thread must not see half of each.
  SetBit(*calls->slot, ThreadSlot::kHasContext, false);
  calls->slot->context = context;
  SetBit(*calls->slot, ThreadSlot::kHasContext, !context.empty());
  if (thread.id != 0 && context.empty() && calls->depth() == 0) stacks.RemoveVirtual(*calls);
}

void SetMountedThreadFinder(MountedThreadFinder finder) { mounted_thread_finder = finder; }

uint32_t StateOfRunningThread() {
  const uint32_t own_state = CurrentState(current_thread->calls);
  const std::string* const pattern = thread_pattern;
  if (pattern == nullptr && !has_within) return own_state;
  JavaThread mounted;
  if (!FindMountedThread(mounted)) return own_state;
  uint32_t state = own_state & ThreadSlot::kSuspended;
  if (pattern != nullptr && !settings::MatchesPattern(*pattern, NameOf(mounted))) {
    state |= ThreadSlot::kUnselected;
  }
  const CallStack* const calls = CallsOf(mounted);
  if (has_within && (calls == nullptr || calls->within == 0)) state |= ThreadSlot::kOutside;
  return state;
}

void EmitOfRunningThread(Writer& writer, EventType& type, const Circumstances& circumstances,
                         const Value* values) {
  JavaThread mounted;
  if (!FindMountedThread(mounted)) {
    writer.Emit(type, circumstances, values);
    return;
  }
  // Most virtual threads have no slot, so one stands in for the length of this write.
  ThreadSlot stand_in{};
  stand_in.thread = UseJavaThread(writer, mounted.id, NameOf(mounted), true);
  CallStack* const own_calls = CallsOf(mounted);
  if (own_calls != nullptr && (own_calls->slot->state & ThreadSlot::kHasContext) != 0) {
    stand_in.state = ThreadSlot::kHasContext;
    stand_in.context = own_calls->slot->context;
  }
  CallStack calls{.slot = &stand_in};
  writer.EmitFor(calls, type, circumstances, values);
  if (const uint32_t triggers = type.triggers) {
    const Caller caller{TakeCallerStack, nullptr};
    TestEvent(triggers, {writer, current_thread->calls, caller, circumstances.stack});
  }
}

wire::TraceId UseRunningThread(Writer& writer) {
  if (!writer.AnnounceThread()) return 0;
  JavaThread mounted;
  if (!FindMountedThread(mounted)) return writer.thread();
  const wire::TraceId id = UseJavaThread(writer, mounted.id, NameOf(mounted), true);
  return writer.has_failed() ? 0 : id;
}

// A chunk defines a thread once, so under a new name it needs a new id. The name's hash takes the
// bits between the Java id and those that mark the range.
wire::TraceId UseJavaThread(Writer& writer, uint64_t java_id, std::string_view name,
                            bool is_virtual) {
  constexpr wire::TraceId kOtherPlatformThread = wire::TraceId{1} << 59;
  constexpr uint64_t kNameHashes = kOtherPlatformThread / kJavaIdLimit;
  const uint64_t bits =
      std::hash<std::string_view>()(name) % kNameHashes * kJavaIdLimit + java_id % kJavaIdLimit;
  const wire::TraceId id = is_virtual ? wire::VirtualThreadId(bits) : kOtherPlatformThread | bits;
  writer.UseCached(wire::Artifact::kThread, id, [&] {
    writer.Define(wire::Artifact::kThread, id, {0, java_id, is_virtual}, {"", name});
  });
  return id;
}

void NoteOwnRename() {
  if (current_thread == nullptr) return;
  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer) return;
  writer.NoticeRename();
  if (thread_pattern != nullptr) current_thread->calls.slot->state |= ThreadSlot::kRecheck;
}

}  // namespace tailfin::agent
