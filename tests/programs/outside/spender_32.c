// A 32-bit program that needs no 32-bit libc. It uses 0.4 s of CPU time, or none with an argument.
enum { kExit = 1, kClockGetTime = 265, kProcessCpuClock = 2 };

__attribute__((noinline)) void Count(void) {
  for (volatile int step = 0; step < 1000000; ++step) {
  }
}

__attribute__((noinline)) void Work(void) {
  struct {
    int seconds;
    int nanos;
  } used = {0, 0};
  while (used.seconds == 0 && used.nanos < 400000000) {
    Count();
    int call = kClockGetTime;
    __asm__ volatile("int $0x80" : "+a"(call) : "b"(kProcessCpuClock), "c"(&used) : "memory");
  }
}

// The kernel leaves the number of arguments where a caller would leave its return address.
void Enter(void) {
  if ((unsigned long)__builtin_return_address(0) == 1) Work();
  __asm__ volatile("int $0x80" : : "a"(kExit), "b"(0));
}
