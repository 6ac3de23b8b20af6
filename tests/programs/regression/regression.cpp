// Usage: regression ROUNDS PERCENT
// Takes turns between two functions; `Parser::Parse` does PERCENT of its usual work.
#include <cstdint>
#include <cstdio>
#include <string>

namespace {

constexpr int64_t kStepsPerRound = 100'000;

[[gnu::always_inline]] inline uint64_t Stir(uint64_t state, int64_t steps) {
  while (steps-- > 0) state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9 + 1;
  return state;
}

}  // namespace

struct Parser {
  [[gnu::noinline]] static uint64_t Parse(uint64_t state, int64_t percent) {
    return Stir(state, kStepsPerRound * percent / 100);
  }
};

struct Printer {
  [[gnu::noinline]] static uint64_t Print(uint64_t state) {
    return Stir(state, kStepsPerRound / 2);
  }
};

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int64_t percent = std::stoll(argv[2]);
  uint64_t state = 1;
  for (int rounds = std::stoi(argv[1]); rounds > 0; --rounds) {
    state = Printer::Print(Parser::Parse(state, percent));
  }
  std::puts(std::to_string(state).c_str());
}
