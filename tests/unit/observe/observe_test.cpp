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
  CpuLedger ledger(kInterval, true);
  model::Nanos count = 7 * model::kSecond, sampled = 0, unsampled = 0;
  const model::Nanos start = count;
  ledger.Count(count);
  for (int batch = 0; batch < 1000; ++batch) {
    ledger.Count(count += 1 + static_cast<model::Nanos>(random() % (4 * kInterval)));
    const auto hits = static_cast<model::Nanos>(1 + random() % 2);
    const CpuLedger::Shares shares = ledger.Weigh(hits * kInterval);
    EXPECT_GT(shares.sampled, 0);
    sampled += shares.sampled;
    unsampled += shares.unsampled;
  }
  ledger.Count(count += kInterval);
  sampled += ledger.Settle().sampled;
  EXPECT_EQ(sampled, count - start);
  EXPECT_EQ(ledger.TakeCounted(), count - start);
  EXPECT_EQ(ledger.position(), count);
  EXPECT_EQ(unsampled, 0);
}

TEST(CpuLedger, OneSampleIsNotGivenTheTimeOfManyThatWereLost) {
  CpuLedger ledger(kInterval, true);
  ledger.Count(0);
  ledger.Count(model::kSecond);
  const CpuLedger::Shares shares = ledger.Weigh(kInterval);
  EXPECT_LT(shares.sampled, 10 * kInterval);
  EXPECT_EQ(shares.sampled + shares.unsampled, model::kSecond);
}

TEST(CpuLedger, NoSampleWeighsMoreThanItsProcessHasUsed) {
  for (const bool is_processor_clock : {true, false}) {
    CpuLedger ledger(kInterval, is_processor_clock);
    ledger.Count(0);
    ledger.Count(kInterval / 5);
    EXPECT_EQ(ledger.Weigh(kInterval).sampled, kInterval / 5);
  }
}

TEST(CpuLedger, WhatAThreadsClockMissesGoesToNoSample) {
  CpuLedger ledger(kInterval, false);
  ledger.Count(0);
  ledger.Count(3 * kInterval);
  EXPECT_EQ(ledger.Weigh(kInterval).sampled, kInterval);
  EXPECT_EQ(ledger.Settle().unsampled, 2 * kInterval);
}

TEST(DumpPacer, FrequentDumpsLeaveTheTimeToTheSamples) {
  daemon::DumpPacer pacer;
  model::Nanos settled = 0;
  for (model::Nanos used = 0; used < 1000 * kInterval; used += kInterval)
    settled += pacer.MaySettle(kInterval / 2, used, kInterval) ? kInterval / 2 : 0;
  EXPECT_EQ(settled, 10 * kInterval);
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
