// A thread whose life is made up, and which is looked at as the sampler would.
#include <gmock/gmock.h>

#include <random>

#include "daemon/features/observe/thread_account.hpp"
#include "daemon/features/observe/wall_pacer.hpp"

namespace tailfin::daemon {
namespace {

using model::kMillisecond;
using model::kSecond;
using model::Nanos;

class MadeUpThread {
 public:
  enum class State { kRunning, kQueued, kBlocked };

  // Looks come each 50 ms, wherever that is in the phase.
  void Spend(State state, Nanos time, const std::string& place = "") {
    if (state == State::kRunning && state_ != state) {
      ++count_.times_run;
      count_.run_delay += std::exchange(queued_, 0);
    }
    if (state == State::kBlocked) ++blocks_;
    state_ = state;
    truth[state == State::kBlocked  ? place
          : state == State::kQueued ? "runnable"
                                    : "running"] += time;
    while (time > 0) {
      const Nanos step = std::min(time, kGap - now_ % kGap);
      if (state == State::kRunning) count_.cpu_time += step;
      if (state == State::kQueued) queued_ += step;
      time -= step;
      if ((now_ += step) % kGap == 0) Look(place, false);
    }
    place_ = place;
  }

  std::map<std::string, Nanos> Finish() {
    Look(place_, true);
    account_.Report(true, out_);
    std::map<std::string, Nanos> sums;
    std::map<Observation::Kind, Nanos> ends;
    for (const Observation& sample : out_.samples) {
      sums[sample.kind == Observation::Kind::kWall ? sample.stack->stand_in : "runnable"] +=
          sample.weight;
      EXPECT_GE(sample.time, std::exchange(ends[sample.kind], sample.end))
          << "spans must not overlap";
    }
    return sums;
  }

  std::map<std::string, Nanos> truth;

 private:
  static constexpr Nanos kGap = 50 * kMillisecond;

  void Look(const std::string& place, bool settles) {
    if (account_.is_waiting() && count_ == account_.ledger().count())
      return account_.StayUntil(now_, out_);
    account_.Advance(now_, count_);
    account_.last_read = now_;
    CaughtWait wait{.stack = {.native = {}, .stand_in = place}};
    if (state_ == State::kBlocked) {
      account_.Block(wait, out_);
    } else {
      account_.Run([&] { return blocks_; }, settles, out_);
    }
    account_.Report(false, out_);
  }

  ThreadAccount account_{1, 0, {}};
  Observations out_;
  State state_ = State::kQueued;
  std::string place_;
  RunCount count_;
  Nanos now_ = 0, queued_ = 0;
  uint64_t blocks_ = 0;
};

using State = MadeUpThread::State;

TEST(ThreadAccount, AddsUpExactlyAndSharesFairlyHoweverShortTheWaitsAre) {
  for (uint32_t seed = 1; seed <= 12; ++seed) {
    std::mt19937 random(seed);
    const Nanos scale =
        std::array{kMillisecond / 2, 10 * kMillisecond, 100 * kMillisecond}[seed % 3];
    const auto about = [&](Nanos mean) { return 1 + static_cast<Nanos>(random() % (2 * mean)); };
    MadeUpThread thread;
    for (Nanos rounds = 200 * kSecond / (6 * scale); rounds > 0; --rounds) {
      for (const auto& [place, length] : {std::pair("disk", 3 * scale), {"lock", scale}}) {
        thread.Spend(State::kQueued, about(scale / 4));
        thread.Spend(State::kRunning, about(scale));
        thread.Spend(State::kBlocked, about(length), place);
      }
    }
    std::map<std::string, Nanos> sums = thread.Finish();
    EXPECT_EQ(sums["runnable"], thread.truth["runnable"]) << seed;
    EXPECT_EQ(sums["disk"] + sums["lock"], thread.truth["disk"] + thread.truth["lock"]) << seed;
    EXPECT_NEAR(static_cast<double>(sums["lock"]) / static_cast<double>(thread.truth["lock"]), 1,
                0.15)
        << seed;
  }
}

TEST(ThreadAccount, ALongStayInTheRunQueueIsRunnableBeforeTheKernelCountsIt) {
  MadeUpThread thread;
  thread.Spend(State::kRunning, 120 * kMillisecond);
  thread.Spend(State::kQueued, 7 * kSecond);
  MadeUpThread still_queued = thread;
  EXPECT_THAT(still_queued.Finish(),
              ::testing::ElementsAre(::testing::Pair("runnable", 7 * kSecond)));
  thread.Spend(State::kRunning, kSecond);
  EXPECT_THAT(thread.Finish(), ::testing::ElementsAre(::testing::Pair("runnable", 7 * kSecond)));
}

TEST(ThreadAccount, AWaitThatNoLookFindsIsCountedWithoutAStack) {
  MadeUpThread thread;
  thread.Spend(State::kRunning, 55 * kMillisecond);
  thread.Spend(State::kBlocked, 30 * kMillisecond, "missed");
  thread.Spend(State::kRunning, 5 * kSecond);
  EXPECT_THAT(thread.Finish(),
              ::testing::ElementsAre(::testing::Pair("[not sampled]", 30 * kMillisecond)));
}

TEST(WallPacer, KeepsToItsShareOfACoreOnceTheCreditIsSpent) {
  for (const size_t processes : {1, 300}) {
    WallPacer pacer(50 * kMillisecond, false);
    constexpr Nanos kCost = 400'000;
    Nanos gap = pacer.Next({0, kCost, 0, 0, 10, processes}).whole, time = 0, cost = 0;
    EXPECT_EQ(gap, 50 * kMillisecond);
    for (; time < 36'000 * kSecond; time += gap, cost += kCost)
      gap = pacer.Next({gap, kCost, 0, 0, 10, processes}).whole;
    EXPECT_NEAR(static_cast<double>(cost * processes) / static_cast<double>(time),
                processes == 1 ? 0.003 : 0.03, processes == 1 ? 0.0005 : 0.005);
  }
}

TEST(WallPacer, SpendsMoreWhereManyThreadsGoFromWaitToWait) {
  for (const auto& [waits, share] : {std::pair(1, 0.003), {3, 0.015}, {200, 0.02}}) {
    WallPacer pacer(50 * kMillisecond, false);
    constexpr Nanos kCost = 3'000'000;
    Nanos gap = 0, time = 0, cost = 0;
    for (; time < 3600 * kSecond; time += gap, cost += kCost)
      gap = pacer.Next({gap, kCost, 0, 0, 200, 1, static_cast<size_t>(waits)}).whole;
    EXPECT_NEAR(static_cast<double>(cost) / static_cast<double>(time), share, share / 10) << waits;
  }
}

TEST(WallPacer, SlowsDownWithoutNewsAndSaysWhy) {
  WallPacer pacer(50 * kMillisecond, false);
  EXPECT_EQ(pacer.Next({0, 500'000, 0, 500 * kMillisecond}).whole, 50 * kMillisecond);
  const WallPacer::Gap quiet = pacer.Next({0, 500'000, 0, 3600 * kSecond});
  EXPECT_EQ(quiet.whole, kSecond);
  EXPECT_EQ(quiet.for_quiet, 950 * kMillisecond);
}

TEST(AgentWalks, TakesAnyBytesAndOnlyTheAnswerToItsOwnRequest) {
  using namespace std::string_literals;
  std::vector<std::string> answer;
  AgentWalks* asked = nullptr;
  std::thread agent;
  AgentWalks walks([&](std::string_view /*request*/) {
    agent = std::thread([&] {
      for (const std::string& part : answer) asked->Receive(part);
    });
    return true;
  });
  asked = &walks;
  const auto ask = [&](std::vector<std::string> parts) {
    answer = std::move(parts);
    auto threads = walks.Ask(std::array{7});
    agent.join();
    return threads;
  };
  EXPECT_TRUE(ask({"9\0T\0"
                   "7\0"s,
                   "9\0E\0"s})
                  .empty());
  std::mt19937 random(1);
  for (int request = 2; request < 200; ++request) {
    std::string noise = std::to_string(request) + '\0';
    for (int count = 0; count < 60; ++count) noise += "TFC\0\0\0-19\xff"[random() % 10];
    for (const auto& [id, thread] : ask({noise, std::to_string(request) + "\0E\0"s})) {
      for (const hotspot::JavaFrame& frame : thread.stack.frames)
        EXPECT_LE(frame.kind, hotspot::FrameKind::kNative);
    }
  }
}

}  // namespace
}  // namespace tailfin::daemon
