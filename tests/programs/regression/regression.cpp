// Usage: regression ROUNDS PERCENT
// Takes turns between two functions; `Parser::Parse` takes PERCENT of its usual CPU time. They go
// by the kernel's count of that time, so a test knows the truth however the machine's speed varies.
#include <cstdint>
#include <string>

#include "tests/programs/cpu_time.hpp"

namespace {

constexpr int64_t kNanosPerRound = 30'000'000;

}  // namespace

struct Parser {
  [[gnu::noipa]] static void Parse(int64_t percent) {
    programs::SpinFor(kNanosPerRound * percent / 100);
  }
};

struct Printer {
  [[gnu::noipa]] static void Print() { programs::SpinFor(kNanosPerRound / 3); }
};

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int64_t percent = std::stoll(argv[2]);
  for (int rounds = std::stoi(argv[1]); rounds > 0; --rounds) {
    Parser::Parse(percent);
    Printer::Print();
  }
}
