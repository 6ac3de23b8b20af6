#include "format/export/lane.hpp"

#include <gtest/gtest.h>

namespace tailfin::exports {
namespace {

TEST(Lane, TakesACallThatComesAfterThoseItHasMade) {
  Lane lane(1);
  for (model::Nanos start = 100; start < 100'000; start += 10) {
    ASSERT_TRUE(lane.TryAdd(start, start + 5));
  }
  EXPECT_TRUE(lane.TryAdd(50, 300'000));
  EXPECT_TRUE(lane.TryAdd(99'987, 200'000));
  EXPECT_FALSE(lane.TryAdd(99'972, 250'000)) << "it begins inside an earlier one";
  EXPECT_FALSE(lane.TryAdd(99'957, 99'972)) << "it ends inside one";
  EXPECT_FALSE(lane.TryAdd(99'977, 150'000)) << "it ends inside a late one";
  EXPECT_FALSE(lane.TryAdd(150'000, 250'000)) << "it outlasts a late one";
  EXPECT_TRUE(lane.TryAdd(200'000, 250'000));
}

}  // namespace
}  // namespace tailfin::exports
