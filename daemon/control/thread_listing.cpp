#include "daemon/control/thread_listing.hpp"

#include "common/process/process_threads.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/pattern.hpp"
#include "daemon/ingest/thread_slots.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

using wire::ThreadSlot;

void DescribeState(const SharedMemory* memory, const ThreadSlot* slot,
                   const settings::Settings& settings, Definitions& definitions,
                   control::Thread& thread) {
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
    DescribeState(memory, slots[process.InnerId(id)], settings, definitions, thread);
  }
  if (memory == nullptr) return;
  memory->layout().ForEachSlot([&](const ThreadSlot& slot) {
    if (IsVirtual(slot))
      DescribeState(memory, &slot, settings, definitions, *message.add_threads());
  });
}

}  // namespace tailfin::daemon
