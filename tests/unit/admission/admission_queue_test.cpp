// The order in which a backlog of processes, requests and other work get the control thread.
#include "daemon/control/admission_queue.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "tests/support/manual_clock.hpp"

namespace tailfin::daemon {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Scope = AdmissionQueue::Scope;

class Admission : public ::testing::Test {
 protected:
  static std::vector<pid_t> Pids(pid_t first, pid_t last) {
    std::vector<pid_t> pids(last - first + 1);
    std::iota(pids.begin(), pids.end(), first);
    return pids;
  }

  void Add(pid_t first, pid_t last) {
    for (const pid_t pid : Pids(first, last)) queue_.Add(pid);
  }

  // Runs each step once the loop has had more turns than any backlog here needs.
  void Run(const std::vector<EventLoop::Task>& steps) {
    constexpr size_t kTurns = 2000;
    std::function<void(size_t)> turn = [&](size_t count) {
      if (count % kTurns == 0) steps[count / kTurns - 1]();
      count == kTurns* steps.size() ? loop_.Stop() : loop_.Post([&, count] { turn(count + 1); });
    };
    loop_.Post([&] { turn(1); });
    loop_.Run();
  }

  EventLoop loop_;
  testing::ManualClock clock_;
  std::vector<pid_t> admitted_, refused_;
  std::set<pid_t> living_;
  size_t room_ = SIZE_MAX;
  size_t looks_ = 0;
  AdmissionQueue queue_{loop_,
                        {[this](pid_t pid) { admitted_.push_back(pid); },
                         [this](pid_t pid) { refused_.push_back(pid); },
                         [this](pid_t pid) { return ++looks_, living_.contains(pid); },
                         [this] { return admitted_.size() < room_; }},
                        clock_};
};

TEST_F(Admission, OtherWorkWaitsForOneTurnWhateverTheBacklog) {
  Add(1, 4000);
  size_t admitted_before = 0;
  loop_.Post([&] { admitted_before = admitted_.size(); });
  Run({[&] { EXPECT_EQ(admitted_, Pids(1, 4000)); }});
  EXPECT_EQ(admitted_before, AdmissionQueue::kAdmissionsInTurn);
}

TEST_F(Admission, ARequestWaitsForTheLivingAndItsOwnProcessOnly) {
  living_ = {2000, 4000};
  room_ = 0;
  Add(1, 4000);
  std::vector<pid_t> seen;
  queue_.WhenAdmitted(Scope::kLiving, [&] {
    queue_.AdmitNow(3000);
    seen = admitted_;
  });
  Run({[&] { EXPECT_THAT(seen, ElementsAre(2000, 4000, 3000)); }});
}

TEST_F(Admission, ARequestForAllWaitsForThoseBeforeItAndNoLaterOnes) {
  room_ = 99;
  Add(1, 100);
  bool is_answered = false;
  queue_.WhenAdmitted(Scope::kAll, [&] { is_answered = true; });
  Add(101, 1000);
  Run({[&] {
         EXPECT_FALSE(is_answered);
         room_ = 100;
         queue_.TakeTurnSoon();
       },
       [&] { EXPECT_TRUE(is_answered); }});
  EXPECT_EQ(admitted_, Pids(1, 100));
}

TEST_F(Admission, WithoutRoomTheLivingOvertakeAndEachProcessIsExaminedOnce) {
  living_ = {500};
  room_ = 0;
  Add(1, 1000);
  Add(1, 1000);
  Run({[&] {
         EXPECT_THAT(admitted_, IsEmpty());
         clock_.Advance(AdmissionQueue::kLongestWaitOfLiving);
         queue_.TakeTurnSoon();
       },
       [&] {
         EXPECT_THAT(admitted_, ElementsAre(500));
         room_ = SIZE_MAX;
         queue_.TakeTurnSoon();
       },
       [&] { EXPECT_EQ(admitted_.size(), 1000); }});
  EXPECT_EQ(looks_, 1000);
}

TEST_F(Admission, BeyondItsLimitOnlyTheOldestThatHaveEndedAreRefused) {
  living_ = {1};
  room_ = 0;
  Add(1, AdmissionQueue::kMostWaiting + 10);
  Run({[&] { EXPECT_THAT(admitted_, ElementsAre(1)); }});
  EXPECT_EQ(refused_, Pids(2, 10));
}

}  // namespace
}  // namespace tailfin::daemon
