// A system call without libc, whose functions may be hooked and which would set errno.
#pragma once

namespace tailfin::sandbox {

// Gives the result, or minus the error. `rest` is the fourth, the fifth and the sixth argument.
inline long CallKernel(long call, long first = 0, long second = 0, long third = 0, long rest = 0) {
#ifdef __x86_64__
  asm volatile("mov %4, %%r10; mov %4, %%r8; mov %4, %%r9; syscall"
               : "+a"(call)
               : "D"(first), "S"(second), "d"(third), "r"(rest)
               : "rcx", "r8", "r9", "r10", "r11", "cc", "memory");
  return call;
#else
  long result = 0;
  asm volatile(
      "mov x8, %1; mov x0, %2; mov x1, %3; mov x2, %4; mov x3, %5; mov x4, %5; mov x5, %5\n"
      "svc #0; mov %0, x0"
      : "=r"(result)
      : "r"(call), "r"(first), "r"(second), "r"(third), "r"(rest)
      : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "cc", "memory");
  return result;
#endif
}

}  // namespace tailfin::sandbox
