// The stack walker checks each step, but a thread can be caught where a stale word passes for a
// pointer. A fault from reading through one must cost a sample and not the process.
#pragma once

#include <atomic>
#include <csetjmp>
#include <cstdint>

namespace tailfin::jvm {

// Goes in front of the JVM's SIGSEGV handler, which still gets every fault that is not ours.
void InstallFaultGuard();

extern constinit std::atomic<bool> has_fault_guard;  // Guards no data.
bool KernelMayRead(uintptr_t address);

// Whether a guarded read of this word is harmless. Where there is no guard, the kernel is asked.
inline bool MayRead(uintptr_t address) {
  return has_fault_guard.load(std::memory_order_relaxed) || KernelMayRead(address);
}

// Where this thread's next fault jumps to.
extern constinit thread_local sigjmp_buf* fault_target;

// False if `read` faulted, in which case none of its destructors have run.
template <class Read>
bool Guarded(const Read& read) {
  sigjmp_buf target;
  sigjmp_buf* const outer = fault_target;
  if (sigsetjmp(target, 0) != 0) {
    fault_target = outer;
    return false;
  }
  fault_target = &target;
  asm volatile("" ::: "memory");
  read();
  asm volatile("" ::: "memory");
  fault_target = outer;
  return true;
}

}  // namespace tailfin::jvm
