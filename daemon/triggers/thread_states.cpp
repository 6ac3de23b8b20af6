#include "daemon/triggers/thread_states.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "daemon/ingest/open_calls.hpp"
#include "format/base/procfs.hpp"
#include "format/wire/pattern.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

using wire::ThreadSlot;

// A thread works out its own state only when it next writes, so the slot's bits may be old.
void Judge(const SharedMemory* memory, const ThreadSlot* slot, const wire::Settings& settings,
           Definitions& definitions, control::Thread& thread) {
  bool is_within = false;
  if (slot != nullptr) {
    const auto definition = definitions.Find(wire::Artifact::kThread, slot->thread);
    if (definition && definition->number(1) != 0) {
      thread.set_java_id(definition->number(1));
      thread.set_name(definition->text(1).substr(0, wire::kMaxNameSize));
    }
    const std::span<const wire::OpenCall> frames = UntrustedFrames(*memory, *slot);
    thread.set_open_calls(frames.size());
    is_within = !settings.within.empty() && std::ranges::any_of(frames, [](const auto& call) {
      return call.method != 0 && (call.roles & wire::OpenCall::kWithin) != 0;
    });
  }
  const auto matches = thread.java_id() != 0 ? wire::MatchesPattern : wire::MatchesOsThread;
  if (!settings.threads.empty() && !matches(settings.threads, thread.name())) {
    thread.set_state(control::Thread::UNSELECTED);
  } else if (slot != nullptr && (slot->state & ThreadSlot::kSuspended) != 0) {
    thread.set_state(control::Thread::SUSPENDED);
  } else if (!settings.within.empty() && !is_within) {
    thread.set_state(control::Thread::OUTSIDE);
  }
}

}  // namespace

void DescribeThreads(pid_t pid, const SharedMemory* memory, const wire::Settings& settings,
                     Definitions& definitions, control::Stream& message) {
  std::unordered_map<pid_t, const ThreadSlot*> by_os_id;
  std::vector<const ThreadSlot*> virtual_slots;
  if (memory != nullptr) {
    memory->layout().ForEachSlot([&](const ThreadSlot& slot) {
      if (&slot >= &memory->layout().slot(wire::kMaxThreads)) return virtual_slots.push_back(&slot);
      const ThreadSlot*& newest = by_os_id[static_cast<pid_t>(slot.os_id)];
      if (newest == nullptr || newest->thread < slot.thread) newest = &slot;
    });
  }
  for (const pid_t id : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const auto stat = ProcessStat::Read(pid, id);
    if (!stat || (id != pid && stat->name().starts_with(wire::kLinkThreadName))) continue;
    control::Thread& thread = *message.add_threads();
    thread.set_os_id(id);
    thread.set_name(stat->name());
    Judge(memory, by_os_id[id], settings, definitions, thread);
  }
  for (const ThreadSlot* slot : virtual_slots) {
    Judge(memory, slot, settings, definitions, *message.add_threads());
  }
}

}  // namespace tailfin::daemon
