#include <gmock/gmock.h>

#include "agent/jvm/features/heap/heap_growth.hpp"
#include "agent/jvm/features/inspection/holder_tree.hpp"

namespace tailfin::jvm {
namespace {

using Stage = HeapGrowth::Stage;
constexpr int64_t kMinute = 60'000'000'000;

TEST(HeapGrowth, BeginsOnlyAboveTheMarkAndWhileItRises) {
  HeapGrowth growth(0.5);
  int64_t now = 0;
  for (const double share : {0.1, 0.3, 0.45, 0.1, 0.4})
    EXPECT_EQ(growth.Note(share, ++now), Stage::kCalm) << share;
  EXPECT_EQ(growth.Note(0.55, ++now), Stage::kGrowing);
  EXPECT_EQ(growth.Note(0.5, now += 5 * kMinute), Stage::kGrowing);
  EXPECT_EQ(growth.Note(0.55, now += 6 * kMinute), Stage::kStalled);
  EXPECT_EQ(growth.Note(0.6, ++now), Stage::kGrowing);
  EXPECT_EQ(growth.Note(0.2, ++now), Stage::kCalm);
}

TEST(HeapGrowth, LeavesAFullButSteadyHeapAndANearlyExhaustedOneAlone) {
  HeapGrowth steady(0.5), exhausted(0.5);
  for (int64_t now = 1; now < 20; ++now) {
    EXPECT_EQ(steady.Note(0.8, now), Stage::kCalm);
    EXPECT_EQ(exhausted.Note(0.955 + 0.002 * static_cast<double>(now), now), Stage::kCalm);
  }
}

TEST(HolderTree, AListIsOnePathAndAStaticFieldTakesOverFromALocalVariable) {
  using Link = HolderTree::Link;
  enum : uint32_t { kService = 1, kList, kNode, kItem };
  HolderTree tree;
  const auto list = tree.AddRoot(kList, {Link::kLocal});
  tree.Count(list, 24);
  auto node = list;
  for (int count = 0; count < 100'000; ++count) {
    tree.Count(node = tree.Follow(node, kNode, {Link::kField, kNode, 1}), 24);
    tree.Count(tree.Follow(node, kItem, {Link::kField, kNode, 0}), 100);
  }
  const auto service = tree.AddRoot(kService, {Link::kStaticField});
  tree.Count(service, 16);
  tree.OfferParent(list, node, {Link::kField});  // A cycle must not come of this one.
  tree.OfferParent(list, service, {Link::kField, kService, 2});
  ASSERT_THAT(tree.FindHolders(), ::testing::ElementsAre(node));
  EXPECT_EQ(tree[node].objects, 100'000);
  EXPECT_EQ(tree[node].bytes, 12'400'000);
  EXPECT_EQ(tree[tree[node].parent].parent, service);
}

}  // namespace
}  // namespace tailfin::jvm
