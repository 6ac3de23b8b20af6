#include "agent/jvm/features/trace/float_text.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <charconv>
#include <random>

namespace tailfin::jvm {
namespace {

template <class Float>
void ExpectAsToChars(Float value) {
  if (!std::isfinite(value)) return;
  char text[64];
  EXPECT_EQ(FloatText(value), std::string(text, std::to_chars(text, std::end(text), value).ptr));
}

TEST(FloatText, AgreesWithTheStandardLibrary) {
  for (const double value : {0.0, -0.0, 0.1, -2.5, 100.0, 1e5, 0.001, 0.0001, 1e22, 1e23, 5e-324,
                             1.7976931348623157e308, 123456789012345678901.0}) {
    ExpectAsToChars(value);
    ExpectAsToChars(static_cast<float>(value));
  }
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): a failure must repeat.
  for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
    ExpectAsToChars(std::bit_cast<double>(random()));
    ExpectAsToChars(std::bit_cast<float>(static_cast<uint32_t>(random())));
    const auto digits = static_cast<double>(random() % 100'000);
    const double everyday = digits * std::pow(10.0, static_cast<int>(random() % 30) - 12);
    ExpectAsToChars(everyday);
    ExpectAsToChars(static_cast<float>(everyday));
  }
}

}  // namespace
}  // namespace tailfin::jvm
