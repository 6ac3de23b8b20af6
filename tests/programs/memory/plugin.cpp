#include <cstdlib>

// Allocates 64 MiB with `new`, and keeps half. The last line is fatal if its malloc and its free
// have been given different allocators.
extern "C" void plugin_work() {
  for (int count = 0; count < 64; ++count) {
    const char* const block = new char[1 << 20];
    if (count % 2 == 0) delete[] block;
  }
  free(malloc(100));
}
