#include <cstdlib>
#include <utility>

// So malloc is bound before free is. Giving the two different allocators would be fatal.
static void* early = malloc(100);

// A site of its own, since its block is sampled now and then.
[[gnu::noinline]] static void RenewEarly() { free(std::exchange(early, malloc(100))); }

// Allocates 64 MiB with `new`, and keeps half.
extern "C" void plugin_work() {
  for (int count = 0; count < 64; ++count) {
    const char* const block = new char[1 << 20];
    if (count % 2 == 0) delete[] block;
  }
  RenewEarly();
}
