#include "daemon/features/triggers/thread_states.hpp"

#include "common/process/process_threads.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/pattern.hpp"
#include "daemon/ingest/open_calls.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

using wire::ThreadSlot;

bool IsVirtual(const ThreadSlot& slot) { return slot.os_id == 0; }

void Judge(const SharedMemory* memory, const ThreadSlot* slot, const settings::Settings& settings,
           Definitions& definitions, control::Thread& thread) {
  bool is_within = false;
  if (slot != nullptr) {
    const auto definition = definitions.Find(wire::Artifact::kThread, slot->thread);
    if (definition && definition->number(1) != 0) {
      thread.set_java_id(definition->number(1));
      thread.set_name(definition->text(1).substr(0, wire::kMaxNameSize));
    }
    thread.set_open_calls(UntrustedFrames(*memory, *slot).size());
    is_within = !settings.within.empty() && IsWithin(*memory, *slot);
  }
  const auto matches = thread.java_id() != 0 ? settings::MatchesPattern : settings::MatchesOsThread;
  if (!settings.threads.empty() && !matches(settings.threads, thread.name())) {
    thread.set_state(control::Thread::UNSELECTED);
  } else if (slot != nullptr && (slot->state & ThreadSlot::kSuspended) != 0) {
    thread.set_state(control::Thread::SUSPENDED);
  } else if (!settings.within.empty() && !is_within) {
    thread.set_state(control::Thread::OUTSIDE);
  }
}

}  // namespace

SlotsByOsId IndexSlots(const SharedMemory& memory) {
  SlotsByOsId slots;
  memory.layout().ForEachSlot([&](const ThreadSlot& slot) {
    if (IsVirtual(slot)) return;
    const ThreadSlot*& newest = slots[slot.os_id];
    if (newest == nullptr || newest->thread < slot.thread) newest = &slot;
  });
  return slots;
}

bool IsWithin(const SharedMemory& memory, const ThreadSlot& slot) {
  return std::ranges::any_of(UntrustedFrames(memory, slot), [](const wire::OpenCall& call) {
    return call.method != 0 && (call.roles & wire::OpenCall::kWithin) != 0;
  });
}

bool IsSelected(std::string_view pattern, const model::Thread& thread, Definitions& definitions) {
  if (pattern.empty()) return true;
  const wire::TraceId known = definitions.FindThread(thread.os_id);
  const auto told = known != 0 ? definitions.Find(wire::Artifact::kThread, known) : std::nullopt;
  if (told && told->number(1) != 0) return settings::MatchesPattern(pattern, told->text(1));
  return thread.java_id != 0 ? settings::MatchesPattern(pattern, thread.java_name)
                             : settings::MatchesOsThread(pattern, thread.os_name);
}

void DescribeThreads(pid_t pid, const SharedMemory* memory, const settings::Settings& settings,
                     Definitions& definitions, control::Stream& message) {
  SlotsByOsId slots = memory != nullptr ? IndexSlots(*memory) : SlotsByOsId();
  const ProcessThreads process(pid);
  for (const pid_t id : process.List()) {
    const auto stat = ProcessStat::Read(pid, id);
    if (!stat || (id != pid && stat->name().starts_with(wire::kLinkThreadName))) continue;
    control::Thread& thread = *message.add_threads();
    thread.set_os_id(id);
    thread.set_name(stat->name());
    Judge(memory, slots[process.InnerId(id)], settings, definitions, thread);
  }
  if (memory == nullptr) return;
  memory->layout().ForEachSlot([&](const ThreadSlot& slot) {
    if (IsVirtual(slot)) Judge(memory, &slot, settings, definitions, *message.add_threads());
  });
}

}  // namespace tailfin::daemon
