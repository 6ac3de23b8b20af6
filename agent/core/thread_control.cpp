#include "agent/core/thread_control.hpp"

#include <sys/prctl.h>

#include <forward_list>

#include "agent/core/calls.hpp"
#include "agent/platform/signal_mask.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::agent {
namespace {

using wire::ThreadSlot;

// SelectThreads stores these and then sets kRecheck; a thread clears that and then loads them.
constinit std::atomic<const std::string*> thread_pattern{nullptr};
constinit std::atomic<bool> has_within{false};

// Its store releases what the finder needs to the load in FindMountedRequest.
constinit std::atomic<MountedThreadFinder> mounted_thread_finder{nullptr};

bool IsSelected(const std::string& pattern) {
  const ErrnoKept errno_kept;
  JavaThread java;
  DescribeJavaThread(java);
  if (java.id != 0) return settings::MatchesPattern(pattern, {java.name, java.name_size});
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

CallStack* FindMountedRequest() {
  CallStacks& stacks = current_thread->stream->calls();
  const MountedThreadFinder find = mounted_thread_finder;
  const uint64_t id = find != nullptr && stacks.virtual_count() != 0 ? find() : 0;
  CallStack* const calls = id != 0 ? stacks.FindVirtual(id) : nullptr;
  // A signal can come while the thread is being given its slot.
  const bool has_slot = calls != nullptr && calls->slot != nullptr;
  return has_slot && (calls->slot->state & ThreadSlot::kHasContext) != 0 ? calls : nullptr;
}

}  // namespace tailfin::agent
