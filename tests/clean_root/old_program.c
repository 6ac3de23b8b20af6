// Allocates and computes until its input ends. It needs neither libdl nor libpthread.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

void* volatile kept;

__attribute__((noinline)) void Work(void) {
  free(kept);
  kept = malloc(1 << 16);
  for (volatile int step = 0; step < 100000; ++step) {
  }
}

int main(int count, char** arguments) {
  (void)arguments;
  puts("ready");
  fflush(stdout);
  for (struct pollfd input = {0, POLLIN, 0}; poll(&input, 1, 1) == 0;) Work();
  if (count > 1) abort();
  return 0;
}
