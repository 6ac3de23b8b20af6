// Takes the agent's place in tests of the loader. It spoils what a call may spoil.
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string_view>

// The options are "refuse", "crash", or a file to create and wait until it is gone.
extern "C" int tailfin_attach(const char* options) {
  const std::string_view text = options;
  void* volatile block = malloc(100'000);
  free(block);
  if (text == "crash") __builtin_trap();
  if (text.starts_with('/')) {
    close(creat(options, 0600));
    while (access(options, F_OK) == 0) sched_yield();
  }
  errno = ENOTTY;
  asm volatile("pxor %%xmm0, %%xmm0; pxor %%xmm15, %%xmm15" : : : "xmm0", "xmm15");
  return text == "refuse" ? -1 : 0;
}

extern "C" int tailfin_leave(const char* /*options*/) {
  constexpr std::string_view kLine = "left\n";
  return write(STDOUT_FILENO, kLine.data(), kLine.size()) > 0 ? 0 : -1;
}
