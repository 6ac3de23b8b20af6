// A native target of the soak, and the twin of Worker.java. It emits 2,000 numbered events a second
// until it gets input, and then prints a sum that only an unharmed process gets right. The file
// that it is given counts the events, and outlives SIGKILL.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <cinttypes>
#include <cstdio>
#include <tailfin/tailfin.hpp>

namespace {

struct Step {
  std::int64_t number;
  std::int64_t sum;
};
TAILFIN_EVENT(Step, "soak.Step", number, sum);

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  auto* const count = static_cast<volatile std::int64_t*>(
      mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0));
  std::uint64_t sum = 0;
  pollfd input{0, POLLIN, 0};
  for (int ready = 0; ready == 0;) {
    for (int step = 0; step < 200; ++step) {
      sum = sum * 6364136223846793005 + 1;
      tailfin::emit(Step{*count, static_cast<std::int64_t>(sum)});
      *count = *count + 1;
    }
    if ((ready = poll(&input, 1, 100)) < 0) perror("a wait was cut short");
  }
  printf("%" PRId64 "\n", static_cast<std::int64_t>(sum));
}
