// Spins in a function that a test renames, on a thread that is named by the argument.
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

void* volatile twin_block;

__attribute__((noinline)) static void spin_red(void) {
  twin_block = malloc(1 << 20);
  while (clock() < CLOCKS_PER_SEC / 5) {
    for (volatile int count = 0; count < 100000; ++count) {
    }
  }
}

int main(int count, char** arguments) {
  prctl(PR_SET_NAME, arguments[count - 1]);
  spin_red();
  return 0;
}
