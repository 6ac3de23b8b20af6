// Whether the hooks for native allocations and locks see every call once, and nothing else.
#include <gmock/gmock.h>

#include <optional>
#include <sstream>

#include "tests/scenario/native_trace/traced.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr int64_t kMebibyte = 1 << 20;
const Words kHookSettings{"--alloc", "1k", "--leaks", "--lock", "0ms", "--on-full", "wait"};

// Sums a field over the events that pass through a function.
int64_t SumThrough(const std::vector<Event>& events, const std::string& function,
                   const std::string& field) {
  int64_t sum = 0;
  for (const Event& event : events) sum += event.HasFrame(function) ? event.Number(field) : 0;
  return sum;
}

Words NoticesOf(const Recording& recording) {
  Words messages;
  for (const Event& notice : recording.OfType("tailfin.Notice")) {
    messages.push_back(notice.fields.at("message"));
  }
  return messages;
}

struct Allocator {
  std::string name, library, own_site;
};

void PrintTo(const Allocator& allocator, std::ostream* out) { *out << allocator.name; }

class EntryPoints : public TestWithParam<Allocator>, public Sandbox {};

TEST_P(EntryPoints, CountEachBlockOnceAndNoFailedCall) {
  const Words preload{"LD_PRELOAD=" + GetParam().library};
  const std::string program = BuildPath("tests/memory_entry_points");
  const Outcome plain = RunCommand({program}, preload);
  ASSERT_EQ(plain.status, 0) << plain;
  EXPECT_THAT(plain.out, HasSubstr(GetParam().own_site + ' '));
  const Outcome recorded =
      RunCommand(Words{BuildPath("bin/tailfin"), "run", "-o", Path("out.tfin")} + kHookSettings +
                     Words{"--", program},
                 Environment() + preload);
  ASSERT_EQ(recorded.status, 0) << recorded;
  EXPECT_EQ(recorded.out, plain.out);

  const Recording recording = Recording::Load(Path("out.tfin"));
  const auto large = [&](const std::string& type) {
    std::vector<Event> events = recording.OfType(type);
    std::erase_if(events, [](const Event& one) { return one.Number("objectSize") < kMebibyte; });
    return events;
  };
  const std::vector<Event> allocated = large("jdk.ObjectAllocationSample");
  const std::vector<Event> alive = large("jdk.OldObjectSample");
  std::istringstream lines(plain.out);
  std::string site;
  for (int64_t blocks = 0, kept = 0; lines >> site >> blocks >> kept;) {
    EXPECT_EQ(SumThrough(allocated, site, "weight"), blocks * kMebibyte) << site;
    EXPECT_EQ(SumThrough(alive, site, "weight"), kept * kMebibyte) << site;
  }
  EXPECT_THAT(NoticesOf(recording), Each(Not(HasSubstr("--leaks"))));
}

bool HasLibrary(const std::string& name) {
  return access(("/usr/lib/x86_64-linux-gnu/" + name).c_str(), R_OK) == 0;
}

INSTANTIATE_TEST_SUITE_P(Allocators, EntryPoints,
                         Values(Allocator{"glibc", "", "via_pvalloc"},
                                Allocator{"jemalloc", "libjemalloc.so.2", "via_xallocx"},
                                Allocator{"tcmalloc", "libtcmalloc_minimal.so.4", "via_tc_new"},
                                Allocator{"mimalloc",
                                          HasLibrary("libmimalloc.so.2") ? "libmimalloc.so.2"
                                                                         : "libmimalloc.so.3",
                                          "via_mi_heap"}),
                         [](const auto& info) { return info.param.name; });

class NativeHooks : public Test, public Sandbox {
 protected:
  // Without `settings` the agent is not loaded.
  Child& Start(const Words& settings, const Words& environment = {},
               const std::string& program = "memory_loader") {
    const Words run = Words{BuildPath("bin/tailfin"), "run", "-o", file_} + settings + Words{"--"};
    child_.emplace((settings.empty() ? Words() : run) + Words{BuildPath("tests/" + program)},
                   Environment() + environment);
    EXPECT_EQ(child_->ReadLine(), "ready");
    return *child_;
  }

  Child& StartAndAttach() {
    Start({});
    MustRun(Words{"attach", child_->pid_text()} + kHookSettings);
    return *child_;
  }

  Recording Finish() {
    const Outcome outcome = child_->Finish();
    EXPECT_EQ(outcome.status, 0) << outcome;
    return Recording::Load(file_);
  }

  static void ExpectAllOfKeeper(const Recording& recording) {
    const std::vector<Event> alive = recording.OfType("jdk.OldObjectSample");
    EXPECT_EQ(SumThrough(alive, "keep_at_load", "weight"), kMebibyte);
    EXPECT_EQ(SumThrough(alive, "keep_at_once", "weight"), 2 * kMebibyte);
    Counts waits;
    for (const Event& wait : recording.OfType("jdk.JavaMonitorEnter")) {
      EXPECT_THAT(wait.stack, Not(Contains("wait_for_locks")));
      if (wait.HasFrame("time_out")) ++waits[wait.fields.at("monitorClass")];
    }
    EXPECT_EQ(waits, (Counts{{"pthread_mutex_t", 2}, {"pthread_rwlock_t", 4}, {"mtx_t", 1}}));
    EXPECT_THAT(NoticesOf(recording), Each(Not(HasSubstr("not see"))));
  }

  const std::string file_ = Path("out.tfin");
  std::optional<Child> child_;
};

TEST_F(NativeHooks, AreInALibraryBeforeItsConstructorAndSeeTimedWaits) {
  EXPECT_EQ(Start(kHookSettings).Ask("open"), "ok");
  ExpectAllOfKeeper(Finish());
}

TEST_F(NativeHooks, AreInALazilyBoundLibraryBesideTwoAllocators) {
  EXPECT_EQ(Start(kHookSettings, {"LD_PRELOAD=libjemalloc.so.2"}).Ask("open"), "ok");
  ExpectAllOfKeeper(Finish());
}

TEST_F(NativeHooks, AreInALibraryThatIsLoadedAfterAnAttach) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  EXPECT_EQ(StartAndAttach().Ask("open"), "ok");
  ExpectAllOfKeeper(Dump(*this, *child_));
}

TEST_F(NativeHooks, AreInALibraryThatLibcLoadsAndSoAreProbes) {
  Start(kHookSettings + Words{"--trace", "libnss_keeper.so:keep_at_load"},
        {"LD_LIBRARY_PATH=" + BuildPath("tests")})
      .Ask("libc");
  const Recording recording = Finish();
  EXPECT_EQ(SumThrough(recording.OfType("jdk.OldObjectSample"), "keep_at_load", "weight"),
            kMebibyte);
  EXPECT_EQ(CountCalls(recording), (Counts{{"keep_at_load", 1}}));
}

TEST_F(NativeHooks, SayThatADeeplyBoundLibraryHasAnotherAllocator) {
  EXPECT_EQ(Start(kHookSettings, {"LD_PRELOAD=libjemalloc.so.2"}).Ask("deep"), "ok");
  EXPECT_THAT(NoticesOf(Finish()), Contains(HasSubstr("libnss_keeper.so.2 prefers its own")));
}

TEST_F(NativeHooks, SayThatAnAllocatorIsLinkedIn) {
  Start(kHookSettings, {}, "memory_linked_allocator").Ask("sites");
  EXPECT_THAT(NoticesOf(Finish()), Contains(HasSubstr("linked into it, with je_malloc")));
}

TEST_F(NativeHooks, SayThatFreesGoThroughAnOldPointer) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  StartAndAttach().Ask("early");
  EXPECT_THAT(NoticesOf(Dump(*this, *child_)), Contains(HasSubstr("pointer to free")).Times(1));
}

TEST_F(NativeHooks, LeaveOutWhatTheAgentMakesLibcAllocate) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  StartAndAttach().Ask("threads");
  child_->Ask("sites");
  EXPECT_THAT(Dump(*this, *child_).OfType("jdk.ObjectAllocationSample"),
              AllOf(SizeIs(2), Each(Field(&Event::stack, Contains("main")))));
}

TEST_F(NativeHooks, HaveASiteThatOnlyAWrappersWholeNameHides) {
  Start(kHookSettings).Ask("sites");
  Finish();
  EXPECT_THAT(MustRun({"view", "leaks", file_}),
              AllOf(ContainsRegex("4.0 MiB.*use_wrapper"), Not(HasSubstr("xmalloc")),
                    ContainsRegex("3.0 MiB.*test_realloc_growth")));
}

}  // namespace
}  // namespace tailfin::testing
