#include <gtest/gtest.h>

#include <random>

#include "common/process/symbols/code_map.hpp"
#include "daemon/features/observe/cpu_ledger.hpp"

namespace tailfin {
namespace {

using daemon::CpuLedger;
using symbols::CodeMap;

constexpr model::Nanos kInterval = 10 * model::kMillisecond;

TEST(CpuLedger, WeightsAddUpToTheKernelsCountHoweverTheClockHits) {
  std::mt19937 random(1);  // NOLINT(cert-msc*): the same every time.
  CpuLedger ledger(kInterval);
  model::Nanos count = 7 * model::kSecond, sampled = 0, unsampled = 0;
  const model::Nanos start = count;
  ledger.Weigh(0, count);
  for (int batch = 0; batch < 1000; ++batch) {
    count += static_cast<model::Nanos>(random() % (4 * kInterval));
    const auto hits = static_cast<model::Nanos>(1 + random() % 2);
    const CpuLedger::Shares shares = ledger.Weigh(hits * kInterval, count);
    EXPECT_GT(shares.sampled, 0);
    sampled += shares.sampled;
    unsampled += shares.unsampled;
  }
  sampled += ledger.Settle().sampled;
  EXPECT_NEAR(static_cast<double>(sampled), static_cast<double>(count - start), kInterval);
  EXPECT_EQ(unsampled, 0);
}

TEST(CpuLedger, OneSampleIsNotGivenTheTimeOfManyThatWereLost) {
  CpuLedger ledger(kInterval);
  ledger.Weigh(0, 0);
  const CpuLedger::Shares shares = ledger.Weigh(kInterval, model::kSecond);
  EXPECT_LT(shares.sampled, 10 * kInterval);
  EXPECT_EQ(shares.sampled + shares.unsampled, model::kSecond);
}

TEST(CpuLedger, TheSampleOfABriefProcessStandsForThoseThatHaveNone) {
  CpuLedger lucky(kInterval), unlucky(kInterval);
  lucky.Weigh(0, 0);
  unlucky.Weigh(0, 0);
  EXPECT_EQ(lucky.Weigh(kInterval, kInterval / 2).sampled, kInterval);
  unlucky.Weigh(0, kInterval / 2);
  const CpuLedger::Shares rest = unlucky.Settle();
  EXPECT_EQ(rest.sampled + rest.unsampled, 0);
}

CodeMap::Entry Code(uint64_t begin, uint64_t end, uint64_t inode) {
  CodeMap::Entry entry;
  entry.mapping.begin = begin;
  entry.mapping.end = end;
  entry.mapping.inode = inode;
  return entry;
}

// The begin, end, inode and offset of each.
std::vector<std::array<uint64_t, 4>> Layout(const CodeMap& code) {
  std::vector<std::array<uint64_t, 4>> layout;
  for (const auto& [mapping, time] : code.entries()) {
    layout.push_back({mapping.begin, mapping.end, mapping.inode, mapping.offset});
  }
  return layout;
}

TEST(CodeMap, ANewMappingSplitsTrimsAndReplacesOlderOnes) {
  using Expected = std::vector<std::array<uint64_t, 4>>;
  CodeMap code;
  code.Add(Code(100, 200, 1));
  code.Add(Code(120, 140, 2));
  EXPECT_EQ(Layout(code), (Expected{{100, 120, 1, 0}, {120, 140, 2, 0}, {140, 200, 1, 40}}));
  code.Add(Code(110, 150, 3));
  EXPECT_EQ(Layout(code), (Expected{{100, 110, 1, 0}, {110, 150, 3, 0}, {150, 200, 1, 50}}));
  code.Add(Code(50, 200, 4));
  EXPECT_EQ(Layout(code), (Expected{{50, 200, 4, 0}}));
}

TEST(CodeMap, GeneratedCodeIsKnownOnlyInsideGeneratedCode) {
  CodeMap code;
  code.Add(Code(100, 200, 0));
  code.Add(Code(200, 300, 1));
  EXPECT_TRUE(code.HasGenerated(Code(120, 140, 0).mapping));
  EXPECT_FALSE(code.HasGenerated(Code(180, 220, 0).mapping));
  EXPECT_FALSE(code.HasGenerated(Code(220, 240, 0).mapping));
  EXPECT_FALSE(code.HasGenerated(Code(120, 140, 2).mapping));
}

}  // namespace
}  // namespace tailfin
