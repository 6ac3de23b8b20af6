#include <linux/membarrier.h>
#include <sys/prctl.h>

#include <thread>

#include "agent/core/thread_control.hpp"
#include "tests/unit/writer/fixture.hpp"

namespace tailfin::testing {
namespace {

using agent::Number;
using agent::Writer;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using wire::Artifact;
using wire::LossCause;

constexpr int64_t kMillisecond = 1'000'000;

class Writers : public ::testing::Test, public LiveStream {
 protected:
  Writers() {
    now = 0;
    pace = 0;
    agent::test_hooks.now = [] { return now += pace; };
  }

  // Gives the number of events that fitted. One more has been dropped.
  static size_t FillPool() {
    size_t count = 0;
    while (Tick(count)) ++count;
    return count;
  }

  // Writes until the thread has a new block, and gives its size.
  static size_t SizeOfNextBlock() {
    const auto block = [] { return agent::current_thread->lanes[0].block; };
    for (const wire::BlockHeader* const old = block(); block() == old;) EXPECT_TRUE(Tick(0));
    return block()->size;
  }

  static inline std::atomic<int64_t> now;
  static inline int64_t pace;  // How far the clock moves each time that it is read.
};

TEST_F(Writers, EventsKeepTheirTimesAndValues) {
  agent::EventType& type = *agent::RegisterType({"test.Span", "", wire::kHasDuration},
                                                {{"first", wire::FieldKind::kString},
                                                 {"n", wire::FieldKind::kLong},
                                                 {"last", wire::FieldKind::kString}});
  std::string text;
  for (size_t size = 0; size < 300; text += static_cast<char>('a' + size++ % 26)) {
    const agent::Value values[] = {agent::Text(text), Number(size), agent::Text({})};
    ASSERT_TRUE(Writer().Emit(type, {size, size + 5}, values));
    ASSERT_TRUE(Note(size, text));
    const std::vector<PoolEvent> events = TakeEvents();
    ASSERT_THAT(events, SizeIs(2));
    EXPECT_EQ(events[0].start, size);
    EXPECT_EQ(events[0].end, size + 5);
    EXPECT_THAT(events[0].numbers, ElementsAre(size));
    EXPECT_THAT(events[0].texts, ElementsAre(text, "(null)"));
    EXPECT_THAT(events[1].texts, ElementsAre(text));
  }
}

TEST_F(Writers, EveryShapeOfAnApplicationsEventKeepsItsValues) {
  const std::string_view names[] = {"a", "b", "c", "d", "e"};
  for (size_t count = 0; count <= std::size(names); ++count) {
    for (size_t strings = 0; strings < size_t{1} << count; ++strings) {
      std::vector<agent::FieldSpec> fields;
      std::vector<agent::Value> values;
      PoolEvent expected;
      for (size_t index = 0; index < count; ++index) {
        const bool is_string = (strings >> index & 1) != 0;
        const std::string_view text = std::string_view("a text of some length").substr(4 * index);
        fields.push_back(
            {names[index], is_string ? wire::FieldKind::kString : wire::FieldKind::kLong});
        values.push_back(is_string ? agent::Text(text) : Number(index));
        is_string ? expected.texts.push_back(std::string(text)) : expected.numbers.push_back(index);
      }
      for (const uint32_t flags : {0U, uint32_t{wire::kHasDuration}}) {
        agent::EventType& type = *agent::RegisterType({"test.Shape", "", flags, true}, fields);
        // The first announces the type, and the second may find its block full.
        for (int round = 0; round < 3; ++round) ASSERT_TRUE(type.emit(type, values.data(), 1));
        const std::vector<PoolEvent> events = TakeEvents();
        ASSERT_THAT(events, SizeIs(3));
        for (const PoolEvent& event : events) {
          EXPECT_EQ(event.numbers, expected.numbers);
          EXPECT_EQ(event.texts, expected.texts);
          EXPECT_EQ(event.start == 1, flags != 0);
        }
      }
    }
  }
}

TEST_F(Writers, DefineEachArtifactOnceInEachEpoch) {
  for (size_t epoch = 1; epoch <= 3; ++epoch) {
    for (int round = 0; round < 100; ++round) ASSERT_TRUE(EmitStack(1));
    reader.Rotate();
    for (const Artifact kind : {Artifact::kThread, Artifact::kEventType, Artifact::kStack}) {
      EXPECT_EQ(reader.TimesDefined(kind), epoch);
    }
  }
  EXPECT_THAT(reader.events, SizeIs(300));
}

TEST_F(Writers, DefineLongTextOnlyOnceItRepeats) {
  const std::string text(1000, 'x');
  for (const size_t definitions : {0, 1, 1}) {
    ASSERT_TRUE(Note(0, text));
    EXPECT_THAT(TakeEvents().at(0).texts, ElementsAre(text));
    EXPECT_EQ(reader.TimesDefined(Artifact::kString), definitions);
  }
}

// Their ids differ by 2, as the epochs may.
TEST_F(Writers, DefineTheWholeAndTheTruncatedFormOfAStack) {
  for (uint64_t address = 1; address <= 200; ++address) {
    for (const bool is_truncated : {address % 2 == 0, address % 2 != 0}) {
      ASSERT_TRUE(EmitStack(address, is_truncated));
      for (uint64_t count = 0; count <= address / 2 % 4; ++count) reader.Rotate();
    }
  }
  EXPECT_EQ(reader.TimesDefined(Artifact::kStack), 400);
}

TEST_F(Writers, DefineArtifactsOfDifferentKindsThatHaveOneId) {
  for (const Artifact kind : {Artifact::kClass, Artifact::kMethod, Artifact::kNativeModule}) {
    {
      Writer writer;
      writer.UseCached(kind, 77, [&] { writer.Define(kind, 77, {}, {}); });
    }
    reader.Drain();
    EXPECT_EQ(reader.TimesDefined(kind), 1);
  }
}

TEST(TagCache, GivesNearIdsKindsAndEpochsDifferentTags) {
  std::set<uint64_t> tags;
  size_t count = 0;
  for (uint32_t kind = 1; kind <= static_cast<uint32_t>(Artifact::kString); ++kind) {
    for (uint64_t number = 0; number < 128; ++number) {
      // Ids count up from 0, or in their high bits; so do epochs, from stream to stream.
      const wire::TraceId id = number % 32 | number / 32 << 40;
      for (uint64_t age = 0; age < 32; ++age, ++count) {
        const wire::Epoch epoch = age % 8 | (age / 8 + 1) << 40;
        tags.insert(agent::tag_cache.Find(static_cast<Artifact>(kind), id, epoch).announced);
      }
    }
  }
  EXPECT_EQ(tags.size(), count);
}

TEST_F(Writers, BlocksGrowWhileTheyFillQuicklyAndShrinkAfterwards) {
  ASSERT_TRUE(Tick(0));
  EXPECT_EQ(reader.ClaimedBytes(), 512);
  pace = 99 * kMillisecond;
  for (const size_t size : {2048, 8192, 16384, 16384}) EXPECT_EQ(SizeOfNextBlock(), size);
  pace = 100 * kMillisecond;
  for (const size_t size : {8192, 4096, 2048, 1024, 512, 512}) EXPECT_EQ(SizeOfNextBlock(), size);
}

TEST_F(Writers, AFullPoolDropsAndCountsUntilTheDaemonFreesSome) {
  const size_t count = FillPool();
  EXPECT_EQ(reader.ClaimedBytes(), wire::kMinPoolSize);
  EXPECT_FALSE(EmitStack(1));
  EXPECT_EQ(reader.Lost(LossCause::kBufferFull), 2);
  EXPECT_THAT(TakeEvents(), SizeIs(count));
  reader.FreeBlocks();
  // The definitions that found no room must have left no tag.
  EXPECT_TRUE(EmitStack(1));
  EXPECT_THAT(TypesOf(TakeEvents()), ElementsAre("test.Stack"));
}

TEST_F(Writers, WaitForRoomForASecondAndThenNotAgain) {
  FillPool();
  stream.wait_when_full = true;
  const int64_t began = now;
  pace = 999 * kMillisecond;
  EXPECT_FALSE(Tick(0));
  EXPECT_GE(now - began, 3 * pace) << "it reads the clock for the deadline, before it and after it";
  EXPECT_EQ(stream.gave_up_at, stream.header().releases);
  const int64_t gave_up = now;
  EXPECT_FALSE(Tick(0));
  EXPECT_EQ(now, gave_up);
}

TEST_F(Writers, GoOnWaitingUntilTheDaemonFreesSome) {
  FillPool();
  stream.wait_when_full = true;
  EXPECT_FALSE(Tick(0, agent::Context::kSignalHandler)) << "the clock stands, so it has not waited";
  stream.header().doorbell = 0;
  const std::jthread daemon([&] {
    while (stream.header().doorbell == 0) std::this_thread::yield();
    reader.Drain();
    reader.FreeBlocks();
  });
  EXPECT_TRUE(Tick(0));
}

TEST_F(Writers, CountAnEventThatIsTooLarge) {
  EXPECT_TRUE(Note(0, std::string(wire::kMaxStringSize, 'x')));
  EXPECT_FALSE(Note(0, std::string(wire::kMaxStringSize + 1, 'x')));
  EXPECT_EQ(reader.Lost(LossCause::kTooLarge), 1);
  EXPECT_THAT(TakeEvents(), SizeIs(1));
}

TEST_F(Writers, CountAWriteThatFindsNoLane) {
  {
    const Writer first, second, third, fourth;
    ASSERT_TRUE(first && second && third && fourth);
    EXPECT_FALSE(Tick(0));
  }
  EXPECT_EQ(reader.Lost(LossCause::kNestedTooDeep), 1);
  EXPECT_THAT(TakeEvents(), IsEmpty());
}

TEST_F(Writers, AddTheRequestContext) {
  for (const uint64_t span : {5, 0}) {
    agent::SetRequestContext({span, span, span});
    ASSERT_TRUE(Note(1, "odd"));
    EXPECT_EQ(TakeEvents().at(0).span, span);
  }
}

TEST_F(Writers, ARenamedThreadGetsANewIdAndAnEndedOneClosesItsBlock) {
  std::thread([] {
    for (const char* name : {"before", "after"}) {
      prctl(PR_SET_NAME, name);
      Writer().NoticeRename();
      EXPECT_TRUE(Tick(0));
    }
  }).join();
  const std::vector<PoolEvent> events = TakeEvents();
  ASSERT_THAT(events, SizeIs(2));
  EXPECT_NE(events[0].thread, events[1].thread);
  reader.FreeBlocks();
  EXPECT_EQ(reader.ClaimedBytes(), 0);
}

TEST_F(Writers, LoseNothingWhileEpochsAdvanceUnderThem) {
  constexpr uint64_t kThreads = 3, kEach = 5'000;
  ASSERT_EQ(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0), 0);
  stream.header().takes_expedited_barrier = 1;
  stream.wait_when_full = true;
  TickType();
  {
    std::atomic<uint64_t> running{kThreads};
    std::vector<std::jthread> threads(kThreads);
    for (uint64_t index = 0; index < kThreads; ++index) {
      threads[index] = std::jthread([&, index] {
        for (uint64_t count = 0; count < kEach; ++count) {
          EXPECT_TRUE(Tick(index * kEach + count));
          if (count % 500 != 0) continue;
          // So that many epochs pass even where threads seldom run side by side.
          for (const wire::Epoch seen = stream.header().epoch; stream.header().epoch == seen;) {
            std::this_thread::yield();
          }
        }
        --running;
      });
    }
    while (running != 0) reader.Rotate();
  }
  reader.Rotate();
  std::set<uint64_t> numbers;
  for (const PoolEvent& event : reader.events) numbers.insert(event.numbers.at(0));
  EXPECT_EQ(numbers.size(), kThreads * kEach);
  EXPECT_EQ(reader.events.size(), kThreads * kEach);
  EXPECT_EQ(reader.ClaimedBytes(), 0);
}

TEST_F(Writers, AssertionsSayWhatBroke) {
  ASSERT_TRUE(Tick(0));
  agent::Lane& lane = agent::current_thread->lanes[0];
  EXPECT_DEATH(lane.Commit(lane.cursor + 8), "committed outside a write");
  EXPECT_DEATH(lane.End(), "a lane that it did not hold");
  EXPECT_DEATH(lane.CloseBlock(), "closed outside a write");
}

}  // namespace
}  // namespace tailfin::testing
