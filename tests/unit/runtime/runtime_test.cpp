#include <gmock/gmock.h>

#include <latch>

#include "common/base/clock.hpp"
#include "daemon/runtime/job.hpp"
#include "tests/support/process.hpp"

namespace tailfin::daemon {
namespace {

using testing::WaitUntil;

TEST(WorkerPool, TasksThatHangHoldUpNoOtherAndTheirThreadsLeaveAgain) {
  constexpr int kHanging = 20;
  std::latch released(1);
  std::atomic<int> hanging = 0;
  WorkerPool pool("test", 2);
  for (int count = 0; count < kHanging; ++count) {
    pool.Post([&] { ++hanging, released.wait(); });
  }
  EXPECT_EQ(pool.Submit([] { return 7; }).get(), 7);
  WaitUntil("all of them run", [&] { return hanging == kHanging; });
  EXPECT_LE(pool.CountThreads(), kHanging + 4);
  released.count_down();
  WaitUntil("the extra threads have left", [&] { return pool.CountThreads() == 2; });
}

TEST(WorkerPool, TasksThatComputeGetOnlyAFewThreads) {
  constexpr int kTasks = 30;
  std::atomic<int> done = 0;
  WorkerPool pool("test", 2);
  size_t most = 0;
  for (int count = 0; count < kTasks; ++count) {
    pool.Post([&] {
      const int64_t end = Clock::Real().SteadyNow() + 30 * model::kMillisecond;
      while (Clock::Real().SteadyNow() < end) {
      }
      ++done;
    });
  }
  WaitUntil("all are done", [&] {
    most = std::max(most, pool.CountThreads());
    return done == kTasks;
  });
  EXPECT_LT(most, kTasks / 2);
}

TEST(WorkerPool, TasksThatComputeWithoutEndHoldUpNoOther) {
  std::atomic<bool> is_released = false;
  WorkerPool pool("test", 2);
  for (int count = 0; count < 8; ++count) {
    pool.Post([&] {
      while (!is_released) {
      }
    });
  }
  EXPECT_EQ(pool.Submit([] { return 7; }).get(), 7);
  is_released = true;
}

TEST(WorkerPool, ItKeepsToItsLimitOfThreads) {
  std::latch released(1);
  std::atomic<int> begun = 0;
  WorkerPool pool("test", 2, 5);
  for (int count = 0; count < 20; ++count) pool.Post([&] { ++begun, released.wait(); });
  WaitUntil("all its threads are stuck", [&] { return begun >= 5; });
  // Meanwhile a pool without the limit finds the time to start three times as many.
  WorkerPool unlimited("test", 2);
  for (int count = 0; count < 15; ++count) unlimited.Post([&] { released.wait(); });
  unlimited.Submit([] {}).get();
  EXPECT_EQ(begun, 5);
  released.count_down();
}

TEST(WorkerPool, AnExceptionEndsOnlyItsTask) {
  WorkerPool pool("test", 2);
  for (int count = 0; count < 3; ++count) pool.Post([] { throw std::runtime_error("on purpose"); });
  EXPECT_EQ(pool.Submit([] { return 7; }).get(), 7);
}

TEST(Job, RunsNeverOverlapAndNoWakeIsLost) {
  WorkerPool pool("test", 4);
  std::atomic<int> running = 0, asked = 0, seen = 0, overlaps = 0;
  const auto job = std::make_shared<Job>(pool, [&] {
    overlaps += running++;
    seen = asked.load();
    --running;
    return Job::kNever;
  });
  {
    std::vector<std::jthread> wakers(3);
    for (std::jthread& waker : wakers) {
      waker = std::jthread([&] {
        for (int count = 0; count < 2000; ++count) ++asked, job->Wake();
      });
    }
  }
  WaitUntil("a run has followed the last wake", [&] { return seen == 6000; });
  job->StopAndWait();
  EXPECT_EQ(overlaps, 0);
}

TEST(Job, ItRunsAtTheTimeThatItsLastRunGaveAndNotBefore) {
  WorkerPool pool("test", 2);
  std::atomic<int> runs = 0, early = 0;
  model::Nanos due_at = 0;
  const auto job = std::make_shared<Job>(pool, [&] {
    const model::Nanos now = Clock::Real().SteadyNow();
    early += now < due_at ? 1 : 0;
    return ++runs == 20 ? Job::kNever : due_at = now + runs % 3 * model::kMillisecond;
  });
  job->Wake();
  WaitUntil("it has run twenty times", [&] { return runs == 20; });
  job->StopAndWait();
  EXPECT_EQ(early, 0);
}

TEST(Job, JobsThatAlwaysHaveWorkLeaveRoomForAnother) {
  WorkerPool pool("test", 2);
  std::vector<std::shared_ptr<Job>> greedy(16);
  for (std::shared_ptr<Job>& job : greedy) {
    job = std::make_shared<Job>(pool, [] { return model::Nanos{0}; });
    job->Wake();
  }
  EXPECT_EQ(pool.Submit([] { return 7; }).get(), 7);
  for (const std::shared_ptr<Job>& job : greedy) job->StopAndWait();
}

TEST(Job, ItsStateIsNotForOtherThreads) {
  WorkerPool pool("test", 2);
  std::promise<void> allowed;
  std::shared_ptr<Job> job;
  job = std::make_shared<Job>(pool, [&] {
    job->RequireRunning("it was used");
    allowed.set_value();
    return Job::kNever;
  });
  EXPECT_THROW(job->RequireRunning("it was used"), std::logic_error);
  std::future<void> has_run = allowed.get_future();
  job->Wake();
  has_run.get();
  job->StopAndWait();
}

}  // namespace
}  // namespace tailfin::daemon
