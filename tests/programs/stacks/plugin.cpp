// Built twice, with names of one length, so that both copies have the same size and layout.
#include <cstdint>

namespace PLUGIN_NAME {

[[gnu::always_inline]] inline uint64_t Mix(uint64_t value) {
  asm volatile("imul %0, %0; imul %0, %0; imul %0, %0; imul %0, %0" : "+r"(value));
  return value;
}

[[gnu::noinline]] static uint64_t Churn(uint64_t rounds) {
  uint64_t value = rounds;
  for (uint64_t round = 0; round < rounds; ++round) value = Mix(value);  // Calls Mix.
  return value;
}

}  // namespace PLUGIN_NAME

extern "C" uint64_t plugin_work(uint64_t rounds) { return PLUGIN_NAME::Churn(rounds) + 1; }
