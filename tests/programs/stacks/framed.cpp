// Built with frame pointers. It waits for input under a buffer that is full of old frames.
#include <unistd.h>

#include <cstdio>

[[gnu::noinline]] void Litter(int depth) {
  if (depth > 0) Litter(depth - 1);
  asm volatile("");
}

[[gnu::noinline]] bool Wait() {
  char buffer[2000];
  return read(STDIN_FILENO, buffer, sizeof buffer) > 0;
}

[[gnu::noinline]] void Serve() {
  void (*volatile litter)(int) = Litter;
  for (int depth = 100; depth > 0; --depth) litter(depth);
  while (Wait()) {
  }
}

int main() {
  puts("ready");
  fflush(stdout);
  Serve();
}
