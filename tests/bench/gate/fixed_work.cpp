// Usage: fixed_work PERCENT
// Does a fixed amount of work, however long that takes. `Compute` and `Chase` do PERCENT of theirs.
#include <cstdint>
#include <string>
#include <vector>

namespace {

constexpr uint32_t kCells = 4 << 20;
volatile uint64_t result = 1;

}  // namespace

[[gnu::noipa]] void Compute(int64_t steps) {
  uint64_t value = result;
  while (steps-- > 0) value = value * 6364136223846793005 + (value >> 7);
  result = value;
}

// Bound by memory, so its speed depends on what else the machine does with its caches.
[[gnu::noipa]] void Chase(const std::vector<uint32_t>& next, int64_t steps) {
  uint32_t at = result % kCells;
  while (steps-- > 0) at = next[at];
  result = at;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int64_t percent = std::stoll(argv[1]);
  std::vector<uint32_t> next(kCells);
  for (uint32_t at = 0; at < kCells; ++at) next[at] = (at * 1664525 + 1013904223) % kCells;
  for (int round = 0; round < 5; ++round) {
    Compute(200'000 * percent);
    Chase(next, 2'000 * percent);
  }
}
