// Stops, interrupts and kills a writer at each step of publication.
#include <sys/wait.h>

#include <csignal>

#include "tests/unit/writer/fixture.hpp"

namespace tailfin::testing {
namespace {

using agent::Step;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::SizeIs;

TEST(Steps, ComeInTheOrderOfTheProtocol) {
  using enum Step;
  EXPECT_THAT(StepsOf(AllWrites()[0]),
              ElementsAreArray({kHeldLane, kMarkedBusy, kReadEpoch, kClaimed, kPublished,  //
                                kFilled, kCommitted,           // Thread.
                                kFilled, kCommitted, kTagged,  // Type.
                                kFilled, kCommitted, kMarkedIdle}));
  EXPECT_THAT(StepsOf(AllWrites()[2]),
              ElementsAre(kHeldLane, kMarkedBusy, kReadEpoch, kClaimed, kClosed, kPublished,
                          kFilled, kCommitted, kMarkedIdle));
}

TEST_P(AtEachStep, AKilledWriterLeavesItsEventWholeOrNotAtAll) {
  size_t prepared = 0;
  {
    LiveStream live;
    GetParam().prepare();
    prepared = live.TakeEvents().size();
  }
  ForEachStep([&](size_t step, bool is_committed) {
    const pid_t child = fork();
    if (child == 0) {
      const LiveStream live;
      GetParam().prepare();
      AtStep(step, [] { raise(SIGSTOP); });
      GetParam().run();
      _exit(1);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
    ASSERT_TRUE(WIFSTOPPED(status));
    const ChildMemory memory(child);
    kill(child, SIGKILL);
    ASSERT_EQ(waitpid(child, &status, 0), child);
    PoolReader reader(memory.mapping());
    reader.Drain();
    ASSERT_THAT(reader.events, SizeIs(prepared + (is_committed ? 1 : 0)));
    if (is_committed) {
      EXPECT_EQ(reader.events.back().type, GetParam().type);
    }
  });
}

TEST_P(AtEachStep, TheEpochMayAdvance) {
  ForEachStep([](size_t step, bool /*is_committed*/) {
    for (const int advances : {1, 2}) {
      LiveStream live;
      Prepare(live);
      AtStep(step, [&] {
        for (int count = 0; count < advances; ++count) live.reader.AdvanceEpoch();
        live.reader.Drain();
      });
      GetParam().run();
      EXPECT_THAT(TypesOf(live.TakeEvents()), ElementsAre(GetParam().type));
      EXPECT_FALSE(live.reader.HasStraggler());

      // A tag that was stored late must not pass for one of the new epoch.
      GetParam().run();
      EXPECT_THAT(TypesOf(live.TakeEvents()), ElementsAre(GetParam().type));
      live.reader.Rotate();
      EXPECT_EQ(live.reader.ClaimedBytes(), 0);
    }
  });
}

// The other thread finds each tag either old, or backed by a committed definition.
TEST_P(AtEachStep, AnotherThreadMayWriteTheSame) {
  ForEachStep([](size_t step, bool /*is_committed*/) {
    LiveStream live;
    Prepare(live);
    AtStep(step, [&] {
      std::thread(GetParam().run).join();
      live.reader.Drain();
    });
    GetParam().run();
    EXPECT_THAT(TypesOf(live.TakeEvents()), ElementsAre(GetParam().type, GetParam().type));
  });
}

TEST_P(AtEachStep, TheSameThreadMayBeginAnotherWrite) {
  ForEachStep([](size_t step, bool /*is_committed*/) {
    for (const auto context : {agent::Context::kThread, agent::Context::kSignalHandler}) {
      LiveStream live;
      Prepare(live);
      AtStep(step, [&] {
        EXPECT_TRUE(Tick(7, context));
        live.reader.AdvanceEpoch();
        EXPECT_TRUE(Tick(8, context));
        live.reader.Drain();
      });
      GetParam().run();
      EXPECT_THAT(TypesOf(live.TakeEvents()),
                  ::testing::UnorderedElementsAre("test.Tick", "test.Tick", GetParam().type));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Write, AtEachStep, ::testing::ValuesIn(AllWrites()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tailfin::testing
