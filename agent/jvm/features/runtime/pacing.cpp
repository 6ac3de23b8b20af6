#include "agent/jvm/features/runtime/pacing.hpp"

#include <pthread.h>

#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/jvm_imports.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

// A Monitor of HotSpot begins with its owner, a mutex, a condition variable and its name.
constexpr Address kMonitorSize = 13 * sizeof(Address);

// Both are set before the JVM can call WaitForJvm.
Address pacing_monitor;
const GcWriter* pacing_writer;

Address WordOrZero(Address address) {
  return address % sizeof(Address) == 0 && KernelMayRead(address) ? Load(address) : 0;
}

bool HoldsText(Address address, std::string_view text) {
  return KernelMayRead(address) && KernelMayRead(address + text.size()) &&
         memcmp(reinterpret_cast<const void*>(address), text.data(), text.size()) == 0;
}

bool IsPacingMonitor(Address monitor) {
  for (Address at = monitor; at < monitor + kMonitorSize; at += sizeof(Address)) {
    const Address name = WordOrZero(at);
    if (HoldsText(name, "_wait_monitor") || HoldsText(name, "ShenandoahWaitMonitor")) return true;
  }
  return false;
}

// The VM exports neither. The heap points to the pacer, which begins with a pointer back to the
// heap and has the monitor among its next words.
Address FindPacingMonitor() {
  constexpr Address kWordsOfPacer = 6;
  const Place field = FindVmField("Universe::_collectedHeap");
  const Place size = FindVmTypeSize("ShenandoahHeap");
  if (field == kAbsent || size == kAbsent) return 0;
  const Address heap = Load(field);
  for (Address at = heap; at < heap + size; at += sizeof(Address)) {
    const Address pacer = Load(at);
    if (WordOrZero(pacer) != heap) continue;
    for (Address word = 1; word < kWordsOfPacer; ++word) {
      const Address monitor = WordOrZero(pacer + word * sizeof(Address));
      if (monitor != 0 && IsPacingMonitor(monitor)) return monitor;
    }
  }
  return 0;
}

// The event is written while the thread holds the monitor's mutex. That takes well under a
// microsecond, and the wait before it about a millisecond.
[[gnu::noinline]] int TimePacing(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                 const timespec* deadline) {
  const int64_t start = wire::SteadyNow();
  const int result = pthread_cond_timedwait(condition, mutex, deadline);
  const agent::ErrnoKept errno_kept;
  agent::JavaThread thread;
  agent::DescribeJavaThread(thread);
  pacing_writer->WriteStall("Pacing", {thread.name, thread.name_size}, {start, wire::SteadyNow()});
  return result;
}

// Both calls are tail calls, so the JVM's other waits have no frame of the agent in their stacks.
int WaitForJvm(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
  if (reinterpret_cast<Address>(condition) - pacing_monitor < kMonitorSize) {
    return TimePacing(condition, mutex, deadline);
  }
  return pthread_cond_timedwait(condition, mutex, deadline);
}

}  // namespace

bool WatchPacing(const GcWriter& writer) {
  if (!IsVmFlagOn("ShenandoahPacing")) return true;
  pacing_writer = &writer;
  pacing_monitor = FindPacingMonitor();
  return pacing_monitor != 0 && RedirectImport(kJvmLibrary, "pthread_cond_timedwait",
                                               reinterpret_cast<void*>(WaitForJvm)) != nullptr;
}

}  // namespace tailfin::jvm
