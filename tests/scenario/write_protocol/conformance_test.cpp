// One test of the write protocol for all the code that follows it, in C++ and in Java.
//
// A child with the shipped library writes one event while the test steps through its machine code.
// The test takes the daemon's place, and acts between any two instructions. So it checks the order
// that the compiler or the JIT has really chosen.
#include <gmock/gmock.h>

#include <csignal>
#include <sstream>

#include "tests/scenario/write_protocol/stepper.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/writer/pool_reader.hpp"

namespace tailfin::testing {
namespace {

using ::testing::SizeIs;

struct Implementation {
  const char* name;
  const char* way;         // The argument of stepped_writer, or null for Java.
  const char* jit_option;  // Which leaves the JVM one of its compilers.
};
std::ostream& operator<<(std::ostream& stream, const Implementation& implementation) {
  return stream << implementation.name;
}

constexpr Implementation kNative[] = {{"SmallEvent", "small", nullptr},
                                      {"LargeEvent", "large", nullptr},
                                      {"ThroughWriter", "context", nullptr},
                                      {"TracedCall", "call", nullptr}};
constexpr Implementation kJava[] = {{"JavaUnderC2", nullptr, "-XX:-TieredCompilation"},
                                    {"JavaUnderC1", nullptr, "-XX:TieredStopAtLevel=1"}};

// A place in a write. Counting instructions would not find it again, since Java code does more on
// its way there whenever it has to renew its clock.
struct Place {
  uint64_t instruction;
  int visit;  // How often the thread has been at that instruction before.
  bool is_busy;
};

class WriteProtocol : public ::testing::TestWithParam<Implementation> {
 protected:
  static bool IsJava() { return GetParam().way == nullptr; }
  static bool IsCall() { return !IsJava() && GetParam().way == std::string_view("call"); }

  void SetUp() override {
    daemon_.emplace(Words{BuildPath("bin/tailfind")}, sandbox_.Environment());
    WaitUntil("the daemon listens", [&] {
      return sandbox_.Tailfin({"daemon", "status"}).status == 0;
    });
    if (IsJava()) {
      child_.emplace(Words{JdkTool("java"), "-Xbatch", "-XX:+UseSerialGC", GetParam().jit_option,
                           "-agentpath:" + BuildPath("lib/libtailfin.so") + "=cpu=off", "-cp",
                           BuildPath("tests/write_protocol"), "SteppedWriter"},
                     sandbox_.Environment());
    } else {
      child_.emplace(Words{BuildPath("programs/stepped_writer"), GetParam().way},
                     sandbox_.Environment() + Words{"TAILFIN_SETTINGS=--cpu off"});
    }
    child_->Ask("");
    sandbox_.MustRun(Words{"set", child_->pid_text(), "--cpu", "off"} +
                     (IsCall() ? Words{"--trace", "traced_work"} : Words{}));
    daemon_->Stop();
    memory_.emplace(child_->pid());
    ++memory_->mapping().header().epoch;  // What came before is the daemon's.
    reader_.emplace(memory_->mapping());
    // The JIT compiles the fast path, and sees it fail often enough to keep that code when it does.
    for (int round = 0; round < (IsJava() ? 30 : 1); ++round) {
      reader_->Rotate();
      child_->Ask("k");
    }
    const std::vector<PoolEvent> events = TakeEvents();
    ASSERT_THAT(events, SizeIs(IsJava() ? 30'030 : 1001));
    slot_ = memory_->mapping().FindSlot(wire::Area::kSlots, events.back().slot);
  }

  void TearDown() override {
    child_.reset();
    daemon_.reset();
  }

  // Leaves out what the agent records of its own accord.
  std::vector<PoolEvent> TakeEvents() {
    reader_->Drain();
    std::vector<PoolEvent> events = std::exchange(reader_->events, {});
    const std::string type = IsCall() ? "call" : "test.Stepped";
    std::erase_if(events, [&](const PoolEvent& event) { return event.type != type; });
    return events;
  }

  bool IsBusy() const { return slot_->busy[0] % 2 != 0; }

  // Has the child write until its next event will find its block ready, and gives that event's
  // block.
  const wire::BlockHeader& WarmUp() {
    for (;;) {
      child_->Ask("...");
      const std::vector<PoolEvent> events = TakeEvents();
      EXPECT_THAT(events, SizeIs(4));
      reader_->FreeBlocks();
      next_number_ = events.at(3).numbers.at(0) + (IsCall() ? 0 : 1);
      for (const wire::BlockHeader* const block : reader_->Blocks()) {
        if (block->thread == events[3].thread && block->epoch == events[3].epoch &&
            block->size - block->committed >= 256) {
          return *block;
        }
      }
    }
  }

  void ExpectTheOneEvent() {
    const std::vector<PoolEvent> events = TakeEvents();
    ASSERT_THAT(events, SizeIs(1));
    EXPECT_EQ(events[0].numbers.at(0), next_number_);
    EXPECT_EQ(events[0].span, GetParam().name == std::string_view("ThroughWriter") ? 3 : 0);
    EXPECT_LE(events[0].start, events[0].end);
    EXPECT_EQ(events[0].texts, IsCall() ? Words{} : Words{"some text"});
  }

  bool IsInAgent(uint64_t address) const {
    std::istringstream maps(ReadWholeFile("/proc/" + child_->pid_text() + "/maps").value());
    for (std::string line; std::getline(maps, line);) {
      if (address < std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) {
        return line.ends_with("libtailfin.so");
      }
    }
    return false;
  }

  // Steps through a whole write. Shared memory may change only while the lane is marked busy, and
  // the event must appear at one instruction.
  std::vector<Place> StepThroughWrite() {
    const wire::BlockHeader& block = WarmUp();
    const std::string_view bytes(reinterpret_cast<const char*>(&block), block.size);
    const uint32_t count = slot_->busy[0];
    std::vector<Place> places;
    std::map<uint64_t, int> visits;
    {
      Stepper stepper(slot_->os_id);
      child_->WriteLine("");
      std::string before(bytes);
      for (size_t step = 0; !stepper.HasWritten() && !HasFailure(); ++step) {
        const uint32_t committed = block.committed, depth = slot_->depth;
        const uint64_t instruction = stepper.NextInstruction();
        places.push_back({instruction, visits[instruction]++, IsBusy()});
        stepper.Step();
        EXPECT_TRUE(IsBusy() || (bytes == before && slot_->depth == depth))
            << "instruction " << step << " writes while the lane is marked idle";
        before = bytes;
        if (block.committed != committed) {
          EXPECT_EQ(IsInAgent(instruction), !IsJava()) << "some other code has made the commit";
          ExpectTheOneEvent();
        }
      }
    }
    child_->ReadLine();
    EXPECT_EQ(slot_->busy[0], count + (IsCall() ? 4 : 2));
    EXPECT_THAT(TakeEvents(), SizeIs(0));
    return places;
  }

  // Runs `action` once the child has come to this place in a write, and waits for its answer.
  void ActAt(const Place& place, const std::function<void()>& action) {
    WarmUp();
    {
      Stepper stepper(slot_->os_id);
      child_->WriteLine("");
      for (int visit = 0; !stepper.HasWritten(); stepper.Step()) {
        if (stepper.NextInstruction() == place.instruction && visit++ == place.visit) break;
      }
      action();
    }
    child_->ReadLine();
  }

  Sandbox sandbox_;
  std::optional<Child> daemon_, child_;
  std::optional<ChildMemory> memory_;
  std::optional<PoolReader> reader_;
  const wire::ThreadSlot* slot_ = nullptr;
  uint64_t next_number_ = 0;
};

// The instructions from a little before the lane is marked busy until `reach` after, and from
// `reach` before it is marked idle until a little after.
std::vector<Place> AroundBusyMark(const std::vector<Place>& places, size_t reach) {
  constexpr size_t kBefore = 25, kAfter = 3;
  std::vector<Place> chosen;
  for (size_t step = 1, next = 0; step < places.size(); ++step) {
    const bool begins = places[step].is_busy;
    if (begins == places[step - 1].is_busy) continue;
    next = std::max(next, step - std::min(step, begins ? kBefore : reach));
    const size_t end = std::min(places.size() - kAfter, step + (begins ? reach : kAfter));
    while (next < end) chosen.push_back(places[next++]);
  }
  return chosen;
}

// Where the lane is idle the reader takes its block back, and then fails if that is touched. This
// catches an epoch that is read before the lane is marked busy.
TEST_P(WriteProtocol, HoldsIfTheEpochAdvancesAroundTheBusyMark) {
  size_t times_busy = 0, times_idle = 0;
  for (const Place& place : AroundBusyMark(StepThroughWrite(), 15)) {
    SCOPED_TRACE(::testing::Message() << std::hex << place.instruction);
    ActAt(place, [&] {
      ++(IsBusy() ? times_busy : times_idle);
      reader_->AdvanceEpoch();
      reader_->Drain();
    });
    ExpectTheOneEvent();
    reader_->FreeBlocks();
    if (HasFailure()) return;
  }
  EXPECT_GT(times_busy, 10);
  EXPECT_GT(times_idle, 10);
}

INSTANTIATE_TEST_SUITE_P(Native, WriteProtocol, ::testing::ValuesIn(kNative),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Java, WriteProtocol, ::testing::ValuesIn(kJava),
                         ::testing::PrintToStringParamName());

// Java code ends its writes in a `finally` clause, and no signal handler may jump out of it.
class LeftWrite : public WriteProtocol {
 protected:
  // The lane must be in use again, and nothing may have been lost or leaked.
  void ExpectRecovery(const std::vector<Place>& places, int signal) {
    for (const Place& place : places) {
      SCOPED_TRACE(::testing::Message() << std::hex << place.instruction);
      ActAt(place, [&] { child_->Signal(signal); });
      if (signal == SIGUSR1) {
        EXPECT_FALSE(IsBusy()) << "the hook on siglongjmp mends the lane, even if no write follows";
      }
      child_->Ask("");
      EXPECT_FALSE(IsBusy());
      child_->Ask("");
      // The abandoned write has left one event or none.
      EXPECT_THAT(TakeEvents(), SizeIs(::testing::AnyOf(2, 3)));
      if (HasFailure()) return;
    }
    reader_->Rotate();
    EXPECT_EQ(reader_->ClaimedBytes(), 0);
    for (const wire::LossCounter& counter : memory_->mapping().header().losses) {
      EXPECT_EQ(counter.events, 0);
    }
  }
};

TEST_P(LeftWrite, IsMendedWhereverTheHandlerCame) {
  const std::vector<Place> places = AroundBusyMark(StepThroughWrite(), 60);
  ExpectRecovery(places, SIGUSR1);
  ExpectRecovery(places, SIGUSR2);
}

INSTANTIATE_TEST_SUITE_P(Native, LeftWrite, ::testing::ValuesIn(kNative),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tailfin::testing
