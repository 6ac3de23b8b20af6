// Usage: stacks_events DEPTH COUNT ROUNDS. Emits events with stacks from under DEPTH calls, and
// prints the CPU nanoseconds per event of each round and then how many were committed.
#include <tailfin/tailfin.hpp>

#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace events {

struct Query {
  int64_t value;
  int32_t count;
  std::string_view name;
};
TAILFIN_EVENT_WITH_STACK(Query, "app.Query", value, count, name);

constexpr std::string_view kNames[] = {"GET /api", "PUT /api", "db.query", "cache.rd"};
long committed;

[[gnu::noinline]] void Emit(uint64_t index) {
  committed += tailfin::emit(Query{static_cast<int64_t>(index * 0x9e3779b97f4a7c15 >> 44),
                                   static_cast<int32_t>(index & 1023), kNames[index & 3]});
}

[[gnu::noinline]] void Descend(int depth, int count) {
  if (depth > 1) {
    Descend(depth - 1, count);
  } else {
    for (int index = 0; index < count; ++index) Emit(index);
  }
  asm volatile("");
}

double CpuNanos() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

}  // namespace events

int main(int, char** arguments) {
  const int count = atoi(arguments[2]);
  for (int round = atoi(arguments[3]); round > 0; --round) {
    const double start = events::CpuNanos();
    events::Descend(atoi(arguments[1]), count);
    printf("%f\n", (events::CpuNanos() - start) / count);
  }
  printf("%ld\n", events::committed);
}
