#include "daemon/ingest/doorbells.hpp"

#include <deque>

#include "tests/unit/ingest/producer.hpp"

namespace tailfin::testing {
namespace {

struct Door {
  explicit Door(daemon::Doorbells& all) : bell(all, word, kLevel, [this] { ++rings; }) {}

  void Fill(uint32_t value = kLevel) {
    word = value;
    syscall(SYS_futex, &word, FUTEX_WAKE, 1);
  }

  static constexpr uint32_t kLevel = 100;
  std::atomic<uint32_t> word = 0;
  std::atomic<int> rings = 0;
  daemon::Doorbells::Bell bell;
};

// The parameter says whether the kernel has futex_waitv.
using DoorbellsTest = ::testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(Kernels, DoorbellsTest, ::testing::Bool());

TEST_P(DoorbellsTest, EachOfManyRingsOnceForEachAnswer) {
  daemon::Doorbells all(GetParam());
  std::deque<Door> doors;
  while (doors.size() < 400) doors.emplace_back(all);
  doors[1].Fill(Door::kLevel - 1);
  for (int round = 1; round <= 3; ++round) {
    for (const size_t index : {0, 150, 399}) {
      Door& door = doors[index];
      door.Fill();
      WaitUntil("it rings", [&] { return door.rings == round; });
      door.Fill();
    }
    // No second ring comes before the answer, however often the word is filled.
    for (size_t index = 0; index < doors.size(); ++index) {
      EXPECT_EQ(doors[index].rings, index == 0 || index == 150 || index == 399 ? round : 0);
      if (index != 1) doors[index].bell.Answer();
    }
  }
}

TEST_P(DoorbellsTest, OneThatIsWokenForNothingHidesNoOther) {
  daemon::Doorbells all(GetParam());
  Door noisy(all), quiet(all);
  const std::jthread noise([&](const std::stop_token& stop) {
    for (uint32_t count = 0; !stop.stop_requested(); ++count) noisy.Fill(count % Door::kLevel);
  });
  for (int round = 1; round <= 10; ++round) {
    quiet.Fill();
    WaitUntil("it rings", [&] { return quiet.rings == round; });
    quiet.bell.Answer();
  }
  EXPECT_EQ(noisy.rings, 0);
}

}  // namespace
}  // namespace tailfin::testing
