// A signal handler that interrupts a write at each of its steps, and then leaves it for good, or
// comes back to it after writing on some other stack.
#include <ucontext.h>

#include <csetjmp>
#include <csignal>

#include "agent/core/abandoned_writes.hpp"
#include "agent/native/modules.hpp"
#include "agent/native/native_stack.hpp"
#include "agent/platform/signal_mask.hpp"
#include "tests/unit/writer/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::SizeIs;
using Action = std::function<void()>;

constexpr size_t kStackSize = 256 << 10;

// SIGTRAP reaches every step, since the agent does not block the signals of faults.
void InHandlerAtStep(size_t step, Action action) {
  static Action handle;
  handle = std::move(action);
  struct sigaction trap {};
  trap.sa_handler = [](int /*signal*/) { handle(); };
  trap.sa_flags = SA_NODEFER | SA_ONSTACK;
  sigaction(SIGTRAP, &trap, nullptr);
  // libc declares that raise does not throw.
  AtStep(step, [] { agent::SystemCall(SYS_tgkill, getpid(), gettid(), SIGTRAP); });
}

class SignalStack {
 public:
  explicit SignalStack(std::span<char> memory) {
    const stack_t stack{memory.data(), memory.empty() ? SS_DISABLE : 0, memory.size()};
    EXPECT_EQ(sigaltstack(&stack, &previous_), 0);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { sigaltstack(&previous_, nullptr); }

 private:
  stack_t previous_{};
};

// So far down the stack that nothing which runs later overwrites the frames of `action`.
[[gnu::noinline]] void RunDeep(const Action& action) {
  std::array<volatile char, kStackSize> padding;
  padding[0] = 0;
  action();
}

void StartCoroutine(ucontext_t& context, std::span<char> stack, ucontext_t& next, void (*run)()) {
  getcontext(&context);
  context.uc_stack = {stack.data(), 0, stack.size()};
  context.uc_link = &next;
  makecontext(&context, run, 0);
}

// Each of these runs a write, and has a signal handler leave it at one step.
void Jump(size_t step, const Action& write, bool tells_agent) {
  static sigjmp_buf target;
  InHandlerAtStep(step, [=] {
    if (tells_agent) {
      agent::MendWritesBeforeJump(agent::TargetOfLongJump(reinterpret_cast<uintptr_t>(target)));
    }
    siglongjmp(target, 1);
  });
  if (sigsetjmp(target, 1) == 0) write();
}

void LeaveByJump(size_t step, const Action& write) { Jump(step, write, false); }

void LeaveByException(size_t step, const Action& write) {
  const uint64_t mask = agent::SetSignalMask(SIG_BLOCK, 0);
  InHandlerAtStep(step, [] { throw std::runtime_error("from a handler"); });
  EXPECT_THROW(write(), std::runtime_error);
  agent::SetSignalMask(SIG_SETMASK, mask);
}

void LeaveBySetcontext(size_t step, const Action& write) {
  static ucontext_t target;
  volatile bool has_begun = false;
  InHandlerAtStep(step, [] { setcontext(&target); });
  getcontext(&target);
  if (has_begun) return;
  has_begun = true;
  write();
}

class Interrupted : public AtEachStep {
 protected:
  static void SetUpTestSuite() {
    agent::FindPermanentModules();
    agent::InstallNativeWalkers();
  }

  // The thread goes on in its first lane, and nothing of the abandoned write stays behind.
  static void ExpectRecovery(LiveStream& live, bool is_committed) {
    EXPECT_THAT(live.TakeEvents(), SizeIs(is_committed ? 1 : 0));
    live.reader.AdvanceEpoch();
    GetParam().run();
    EXPECT_FALSE(agent::current_thread->IsWritingInAnyLane());
    EXPECT_FALSE(live.reader.HasStraggler());
    EXPECT_THAT(TypesOf(live.TakeEvents()), ElementsAre(GetParam().type));
    live.reader.Rotate();
    EXPECT_EQ(live.reader.ClaimedBytes(), 0);
  }

  static void ExpectRecoveryFromEachWayOut(const std::function<void(const Action&)>& place) {
    ForEachStep([&](size_t step, bool is_committed) {
      for (const auto leave : {LeaveByJump, LeaveByException, LeaveBySetcontext}) {
        LiveStream live;
        Prepare(live);
        leave(step, [&] { place(GetParam().run); });
        ASSERT_TRUE(agent::current_thread->IsWriting());
        ExpectRecovery(live, is_committed);
      }
    });
  }

  // For a handler or a coroutine that runs while a write is suspended.
  static void WriteBesideSuspendedWrite(LiveStream& live) {
    const uintptr_t holder = agent::current_thread->lanes[0].holder;
    for (int round = 0; round < 20; ++round) {
      EXPECT_TRUE(Tick(round));
      EXPECT_TRUE(Tick(round, agent::Context::kSignalHandler));
      live.reader.Rotate();
    }
    EXPECT_EQ(agent::current_thread->lanes[0].holder, holder);
    EXPECT_LE(live.reader.Blocks().size(), 2) << "each of the two lanes keeps one block at most";
  }

  static void ExpectResumed(LiveStream& live) {
    const std::vector<PoolEvent> events = live.TakeEvents();
    EXPECT_THAT(events, SizeIs(2 * 20 + 1));
    EXPECT_THAT(TypesOf(events), Contains(GetParam().type));
    live.reader.Rotate();
    EXPECT_EQ(live.reader.ClaimedBytes(), 0);
  }

  // The write runs on a coroutine or on the thread's own stack, and the handler switches to the
  // other, as a scheduler with preemption does.
  static void ExpectSuspensionToBeSafe(std::span<char> stack) {
    static ucontext_t own, coroutine;
    static LiveStream* current;
    ForEachStep([&](size_t step, bool /*is_committed*/) {
      {
        LiveStream live;
        Prepare(live);
        StartCoroutine(coroutine, stack, own, GetParam().run);
        InHandlerAtStep(step, [] { swapcontext(&coroutine, &own); });
        swapcontext(&own, &coroutine);
        WriteBesideSuspendedWrite(live);
        swapcontext(&own, &coroutine);
        ExpectResumed(live);
      }
      LiveStream live;
      current = &live;
      Prepare(live);
      StartCoroutine(coroutine, stack, own, [] { WriteBesideSuspendedWrite(*current); });
      InHandlerAtStep(step, [] { swapcontext(&own, &coroutine); });
      GetParam().run();
      ExpectResumed(live);
    });
  }
};

TEST_P(Interrupted, AndLeftItIsMendedByTheNextWrite) {
  ExpectRecoveryFromEachWayOut([](const Action& write) { write(); });
}

TEST_P(Interrupted, AndLeftFarDownTheStackItIsMendedToo) {
  ExpectRecoveryFromEachWayOut(RunDeep);
  std::thread([] { ExpectRecoveryFromEachWayOut(RunDeep); }).join();
}

TEST_P(Interrupted, AndLeftOnASignalStackItIsMendedToo) {
  std::vector<char> memory(kStackSize);
  const SignalStack stack(memory);
  ExpectRecoveryFromEachWayOut([](const Action& write) {
    static const Action* pending;
    pending = &write;
    struct sigaction outer {};
    outer.sa_handler = [](int /*signal*/) { (*pending)(); };
    outer.sa_flags = SA_NODEFER | SA_ONSTACK;
    sigaction(SIGUSR1, &outer, nullptr);
    agent::SystemCall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
  });
}

TEST_P(Interrupted, AndLeftByAKnownJumpItIsMendedAtOnce) {
  std::vector<char> memory(kStackSize);
  for (const std::span<char> handlers_stack : {std::span<char>(), std::span(memory)}) {
    const SignalStack stack(handlers_stack);
    ForEachStep([](size_t step, bool is_committed) {
      LiveStream live;
      Prepare(live);
      Jump(
          step, [] { RunDeep(GetParam().run); }, true);
      live.reader.Rotate();
      EXPECT_FALSE(live.reader.HasStraggler());
      EXPECT_EQ(live.reader.ClaimedBytes(), 0);
      ExpectRecovery(live, is_committed);
    });
  }
}

TEST_P(Interrupted, AndLeftItIsMendedBySamples) {
  ForEachStep([](size_t step, bool /*is_committed*/) {
    LiveStream live;
    Prepare(live);
    LeaveByJump(step, [] { RunDeep(GetParam().run); });
    for (int sample = 0; sample < 2; ++sample) EXPECT_TRUE(Tick(0, agent::Context::kSignalHandler));
    EXPECT_FALSE(agent::current_thread->IsWriting());
  });
}

// The rotation also frees and overwrites the block of a lane that was held but not yet marked busy.
TEST_P(Interrupted, AndLeftBeforeARotationItsCallIsEitherOpenOrRecorded) {
  ForEachStep([](size_t step, bool is_committed) {
    LiveStream live;
    Prepare(live);
    LeaveByJump(step, [] { RunDeep(GetParam().run); });
    const uint32_t depth = agent::current_thread->calls.depth();
    live.reader.Rotate();
    EXPECT_TRUE(Tick(0));
    EXPECT_FALSE(agent::current_thread->IsWriting());
    EXPECT_EQ(agent::current_thread->calls.depth(), is_committed ? 0 : depth);
  });
}

TEST_P(Interrupted, ByManyJumpsItIsLookedAtEverMoreRarely) {
  static int looks;
  agent::SetLeftFrameTest([](uintptr_t /*address*/, uintptr_t /*target*/) { return ++looks < 0; });
  LiveStream live;
  Prepare(live);
  for (int write = 0; write < 2; ++write) {
    looks = 0;
    InHandlerAtStep(1, [] {
      constexpr uintptr_t kOnAnotherStack = 1 << 20;
      for (int jump = 0; jump < 1000; ++jump) agent::MendWritesBeforeJump(kOnAnotherStack);
    });
    GetParam().run();
    EXPECT_EQ(looks, 11);  // At the powers of two up to 512, and at 768.
  }
  agent::InstallNativeWalkers();
}

TEST_P(Interrupted, ByTheEndOfItsThreadItLeavesNothingBehind) {
  const Action exit = [] { pthread_exit(nullptr); };
  const Action cancel = [] {
    pthread_cancel(pthread_self());
    pthread_testcancel();
  };
  ForEachStep([&](size_t step, bool /*is_committed*/) {
    for (const Action& end : {exit, cancel}) {
      LiveStream live;
      std::thread([&] {
        Prepare(live);
        InHandlerAtStep(step, end);
        GetParam().run();
        ADD_FAILURE() << "the thread has not ended";
      }).join();
      live.reader.Rotate();
      EXPECT_FALSE(live.reader.HasStraggler());
      EXPECT_EQ(live.reader.ClaimedBytes(), 0);
    }
  });
}

TEST_P(Interrupted, ByAHandlerOnAnyStackItGoesOn) {
  std::array<char, kStackSize> above_the_write;
  std::vector<char> elsewhere(kStackSize);
  for (const auto memory :
       {std::span<char>(), std::span<char>(above_the_write), std::span(elsewhere)}) {
    const SignalStack stack(memory);
    ForEachStep([](size_t step, bool /*is_committed*/) {
      LiveStream live;
      Prepare(live);
      InHandlerAtStep(step, [&] {
        // A jump that stays within the handler does not leave the write.
        if (sigjmp_buf target; sigsetjmp(target, 0) == 0) {
          agent::MendWritesBeforeJump(agent::TargetOfLongJump(reinterpret_cast<uintptr_t>(target)));
          siglongjmp(target, 1);
        }
        ASSERT_TRUE(agent::current_thread->IsWriting());
        WriteBesideSuspendedWrite(live);
      });
      GetParam().run();
      ExpectResumed(live);
    });
  }
}

TEST_P(Interrupted, ByASwitchOfCoroutinesItGoesOn) {
  std::array<char, kStackSize> on_own_stack;
  std::vector<char> elsewhere(kStackSize);
  ExpectSuspensionToBeSafe(on_own_stack);
  ExpectSuspensionToBeSafe(elsewhere);
}

TEST_P(Interrupted, OnACoroutineRightBelowAThreadsStackItGoesOn) {
  std::vector<char> memory(4 * kStackSize);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, &memory[kStackSize], memory.size() - kStackSize);
  const auto run = [](void* below) -> void* {
    ExpectSuspensionToBeSafe({static_cast<char*>(below), kStackSize});
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, run, memory.data()), 0);
  pthread_join(thread, nullptr);
}

INSTANTIATE_TEST_SUITE_P(Write, Interrupted, ::testing::ValuesIn(AllWrites()),
                         ::testing::PrintToStringParamName());

// There are 256 buffers for walks, and the pool has room for 512 of the smallest blocks.
TEST(AbandonedWrites, UseUpNeitherThePoolNorTheStackBuffers) {
  constexpr size_t kFirstStepOfDefinition = 3;
  LiveStream live;
  for (uint64_t round = 1; round <= 1000; ++round) {
    ASSERT_TRUE(EmitStack(2 * round));
    ASSERT_NE(live.TakeEvents().at(0).stack, 0);
    live.reader.FreeBlocks();
    LeaveByJump(kFirstStepOfDefinition, [=] { EmitStack(2 * round + 1); });
    Tick(0);
    live.TakeEvents();
  }
}

}  // namespace
}  // namespace tailfin::testing
