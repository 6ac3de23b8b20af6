#include "agent/jvm/features/locks/monitor_owners.hpp"

#include <array>
#include <atomic>

#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"

namespace tailfin::jvm {
namespace {

// Written once, before the JVM is told of any callback.
struct {
  Place owner = kAbsent, pending_monitor = kAbsent;
  bool is_in_header = false;  // Whether an object's header points to its monitor.
} monitor_layout;

// The last waiter that got a monitor. Only the thread that has the monitor writes its entry, but
// two monitors may share one. So the writer clears `monitor` first and sets it last, and the reader
// loads it last.
struct Handover {
  std::atomic<Address> monitor;
  std::atomic<uint64_t> thread_id;
  std::atomic<wire::Ticks> time;
};
constinit std::array<Handover, 251> handovers{};

// The monitor cannot be freed while the calling thread waits for it or has it.
Address MonitorOf(JNIEnv* jni, jobject object) {
  const ThreadRecord* const thread = CurrentJavaThread();
  if (thread != nullptr && monitor_layout.pending_monitor != kAbsent) {
    const Address pending = Load(thread->vm_thread + monitor_layout.pending_monitor);
    if (pending != 0) return pending;
  }
  constexpr Address kLockBits = 3, kHasMonitor = 2;
  const Address header = monitor_layout.is_in_header ? ReadLongAt(jni, object, 0) : 0;
  return (header & kLockBits) == kHasMonitor ? header & ~kLockBits : 0;
}

}  // namespace

void PrepareMonitorOwners() {
  monitor_layout = {FindVmField("ObjectMonitor::_owner"),
                    FindVmField(vm.version >= 17 ? "JavaThread::_current_pending_monitor"
                                                 : "Thread::_current_pending_monitor"),
                    !IsVmFlagOn("UseObjectMonitorTable")};
}

MonitorHolder FindMonitorHolder(JNIEnv* jni, jobject object) {
  const Address monitor = monitor_layout.owner != kAbsent ? MonitorOf(jni, object) : 0;
  return {monitor, monitor != 0 ? Load(monitor + monitor_layout.owner) : 0};
}

// The best that is known, in this order: the thread that released the monitor last, which the JVM
// notes only for JFR; the last waiter that had it during this wait; its holder as the wait began.
PreviousOwner::PreviousOwner(JNIEnv* jni, jthread thread, jobject object, MonitorHolder holder,
                             wire::Ticks start, wire::Ticks end, bool jfr_runs)
    : start_(start) {
  // Smaller values stand for no owner, or for one that the JVM has not looked up yet.
  constexpr Address kFirstOwner = 3;
  const Address monitor =
      holder.monitor != 0 ? holder.monitor : FindMonitorHolder(jni, object).monitor;
  if (monitor == 0) return;
  if (holder.owner >= kFirstOwner) (vm.version >= 24 ? id_ : address_) = holder.owner;

  const uint64_t own_id = JavaIdOf(jni, thread);
  Handover& handover = handovers[monitor % handovers.size()];
  const uint64_t last_waiter = handover.thread_id;
  if (handover.time >= start && handover.monitor == monitor) id_ = last_waiter;
  handover.monitor = 0;
  handover.thread_id = own_id;
  handover.time = end;
  handover.monitor = monitor;

  // JFR's note is the word after the owner. Before JDK 21 it is not a Java id.
  if (!jfr_runs || vm.version < 21) return;
  const auto noted = Load<uint64_t>(monitor + monitor_layout.owner + sizeof(Address));
  if (noted != 0 && noted != own_id) id_ = noted;
}

std::optional<PreviousOwner::Found> PreviousOwner::Find() const {
  if (id_ == 0 && address_ == 0) return std::nullopt;
  if (auto found = id_ != 0 ? FindThreadById(id_) : FindThreadByAddress(address_, start_)) {
    return Found{std::move(*found)};
  }
  // The JVM has no way to find a virtual thread by its id.
  if (id_ != 0) return Found{{id_, "[unknown]"}, vm.version >= 21};
  return std::nullopt;
}

}  // namespace tailfin::jvm
