#include "daemon/features/triggers/watcher.hpp"

#include <fmt/core.h>
#include "format/wire/trigger_firing.hpp"
#include "tests/unit/ingest/producer.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class WatcherTest : public Test, public daemon::Watcher::Actions {
 protected:
  void NoteFiring(const std::string& condition, wire::TraceId thread) override {
    done_.push_back(fmt::format("{} in {}", condition, thread));
  }
  void ListThreads(pid_t os_id, wire::TraceId /*thread*/) override {
    done_.push_back(fmt::format("stack of {}", os_id));
  }
  void ListHeap() override { done_.emplace_back("heap"); }
  void FindHolders() override { done_.emplace_back("holders"); }
  bool HasNewDeadlock() override { return false; }
  void TakeSnapshot(const std::string& /*condition*/, model::Nanos /*time*/,
                    model::TimeRange window) override {
    done_.emplace_back("snapshot");
    window_ = window;
  }

  // With `is_shared`, the agent has put it in the first place of its header.
  void Arm(const std::string& text, bool is_shared) {
    settings::Trigger trigger;
    ASSERT_EQ(settings::ParseTrigger(text, trigger), "");
    if (is_shared) state().Reset(wire::KeyOf(trigger));
    triggers_ = {trigger};
    watcher_.Configure(triggers_);
  }
  wire::TriggerState& state() { return producer_.layout().header().triggers[0]; }

  wire::OpenCall& BeginCall() {
    wire::ThreadSlot& slot = producer_.Slot(0);
    auto* const call = reinterpret_cast<wire::OpenCall*>(
        producer_.layout().Open(wire::Area::kCalls, 0, wire::kLeastCallArea));
    *call = {static_cast<uint64_t>(Clock::Real().SteadyNow()), 1, 1, 0, 0, 0};
    slot.thread = 9;
    slot.os_id = 101;
    slot.area = wire::CallArea(0, wire::kLeastCallArea).word;
    slot.depth = 1;
    return *call;
  }

  Words PollAfter(int seconds) {
    clock_.Advance(seconds * model::kSecond);
    watcher_.Poll();
    return std::exchange(done_, {});
  }

  Producer producer_;
  ManualClock clock_;
  daemon::Watcher watcher_{getpid(), producer_.memory.get(), *this, clock_};
  std::vector<settings::Trigger> triggers_;
  Words done_;
  model::TimeRange window_;
};

TEST_F(WatcherTest, ACallThatHangsFiresOnceAndItsThreadDoesNotFireAgain) {
  Arm("handle > 1h --do stack --cooldown 0", true);
  wire::OpenCall& call = BeginCall();
  EXPECT_THAT(PollAfter(1800), IsEmpty());
  EXPECT_THAT(PollAfter(3600), ElementsAre("handle > 1h in 9", "stack of 101"));
  EXPECT_THAT(PollAfter(3600), IsEmpty());
  EXPECT_FALSE(call.Claim(0));
}

TEST_F(WatcherTest, ACallThatItsThreadHasClaimedDoesNotFire) {
  Arm("handle > 1h", true);
  EXPECT_TRUE(BeginCall().Claim(0));
  EXPECT_THAT(PollAfter(7200), IsEmpty());
}

TEST_F(WatcherTest, ItSuspendsTheThreadThatHangsAndLeavesNoEvent) {
  Arm("handle > 1h --do suspend", true);
  BeginCall();
  EXPECT_THAT(PollAfter(7200), IsEmpty());
  EXPECT_EQ(producer_.Slot(0).state, wire::ThreadSlot::kSuspended);
}

TEST_F(WatcherTest, WhatTheAgentAnnouncesGetsItsWindowEvenAsTheProcessEnds) {
  Arm("handle throws --before 10s --after 3s", true);
  const model::Nanos time = clock_.Now() - model::kSecond;
  state().announced_time = time;
  state().announced = 1;
  watcher_.PollForLastTime();
  EXPECT_THAT(done_, ElementsAre("snapshot"));
  EXPECT_EQ(window_, (model::TimeRange{time - 10 * model::kSecond, time + 3 * model::kSecond}));
  EXPECT_FALSE(watcher_.has_triggers());
}

TEST_F(WatcherTest, AnImpossibleCountOfFiringsIsCutShort) {
  Arm("handle throws", true);
  state().announced = UINT64_MAX;
  EXPECT_THAT(PollAfter(1), SizeIs(4));
  EXPECT_THAT(PollAfter(1), IsEmpty());
}

TEST_F(WatcherTest, SkipCooldownAndLimitHoldThroughAChangeOfSettings) {
  Arm("rss > 1k --do heap --skip 1 --cooldown 1m --limit 2", false);
  const auto fires = ElementsAre("rss > 1k in 0", "heap");
  EXPECT_THAT(PollAfter(1), IsEmpty());
  EXPECT_THAT(PollAfter(1), fires);
  watcher_.Configure(triggers_);
  EXPECT_THAT(PollAfter(59), IsEmpty());
  EXPECT_THAT(PollAfter(1), fires);
  EXPECT_THAT(PollAfter(600), IsEmpty());
  EXPECT_EQ(watcher_.Counts().at(0).fired, 2);
}

TEST_F(WatcherTest, AnEarlierDaemonsFiringCountsForCooldownAndLimit) {
  Arm("rss > 1k --skip 5 --cooldown 1m --limit 2", false);
  watcher_.RecallFiring("rss > 1k", clock_.Now() - 30 * model::kSecond);
  EXPECT_THAT(PollAfter(29), IsEmpty());
  EXPECT_THAT(PollAfter(1), Contains("snapshot"));
  EXPECT_THAT(PollAfter(600), IsEmpty());
}

TEST_F(WatcherTest, CpuIsAShareOfTheTimeBetweenTwoReadings) {
  Arm("cpu > 5% --cooldown 0", false);
  const auto spend = [] {
    const int64_t end = wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID) + 80 * model::kMillisecond;
    while (wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID) < end) {
    }
  };
  EXPECT_THAT(PollAfter(1), IsEmpty());
  spend();
  EXPECT_THAT(PollAfter(100), IsEmpty());
  spend();
  EXPECT_THAT(PollAfter(1), Contains("snapshot"));
}

}  // namespace
}  // namespace tailfin::testing
