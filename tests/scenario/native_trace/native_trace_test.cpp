// Traces a plain program through the command line, and checks both its answers and the recording.
#include <fcntl.h>

#include <functional>
#include <set>
#include <sstream>

#include "tests/scenario/native_trace/traced.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kFrames = "*_frame,catcher,jump_target";

std::string Program(const std::string& name) { return BuildPath("tests/native_trace/" + name); }

// The code of the files that the process has mapped, but the agent's.
std::map<std::string, std::string> CodeOf(const Child& child) {
  const std::string folder = "/proc/" + child.pid_text();
  const File memory(Descriptor(open((folder + "/mem").c_str(), O_RDONLY)), "memory");
  std::istringstream maps(ReadWholeFile(folder + "/maps").value_or(""));
  std::map<std::string, std::string> code;
  for (std::string line; std::getline(maps, line);) {
    EXPECT_THAT(line, Not(HasSubstr(" rwx")));
    uint64_t begin = 0, end = 0;
    if (line.find(" r-xp ") == std::string::npos || line.find('/') == std::string::npos ||
        line.ends_with("libtailfin.so") || sscanf(line.c_str(), "%lx-%lx", &begin, &end) != 2) {
      continue;
    }
    std::string bytes(end - begin, '\0');
    EXPECT_EQ(pread(memory.fd(), bytes.data(), bytes.size(), begin), bytes.size());
    code[line.substr(line.find('/'))] += bytes;
  }
  return code;
}

class NativeTrace : public TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
    subject_.Ask("call 1");
  }

  Outcome Tailfin(const std::string& verb, const Words& settings = {}) {
    return sandbox_.Tailfin(Words{verb, subject_.pid_text()} + settings);
  }
  void Attach(const Words& settings) {
    const Outcome outcome = Tailfin("attach", settings + Words{"--on-full", "wait"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    ASSERT_THAT(outcome.err, Not(HasSubstr("not traced")));
  }
  Counts Calls() { return CountCalls(Dump(sandbox_, subject_)); }
  std::vector<Event> Events(const std::string& type = "jdk.MethodTrace") {
    return Dump(sandbox_, subject_).OfType(type);
  }

  // Runs the command untraced and then traced, and gives the calls.
  Counts Trace(const std::string& pattern, const std::string& command) {
    const std::string answer = subject_.Ask(command);
    const std::string cleanups = subject_.Ask("cleanups 1");
    Attach({"--trace", pattern});
    EXPECT_EQ(subject_.Ask(command), answer);
    EXPECT_EQ(subject_.Ask("cleanups 1"), cleanups);
    return Calls();
  }

  Sandbox sandbox_;
  Child subject_{Words{Program(GetParam())}};
};

TEST_P(NativeTrace, CountsNestedAndTailCalls) {
  EXPECT_EQ(Trace("leaf,outer,tail", "call 1000"),
            (Counts{{"leaf", 3000}, {"outer", 1000}, {"tail", 1000}}));
  std::map<std::string, Event> last;
  for (const Event& call : Events()) {
    if (call.start > last[call.fields.at("method")].start) last[call.fields.at("method")] = call;
  }
  EXPECT_LE(last["tail"].start, last["leaf"].start);
  EXPECT_GE(last["tail"].start + last["tail"].duration + 1,
            last["leaf"].start + last["leaf"].duration);
}

TEST_P(NativeTrace, AnEndlessChainOfTailCallsNeedsNoRoom) {
  EXPECT_EQ(Trace("ping,pong", "ping 9999"), (Counts{{"ping", 5000}, {"pong", 5000}}));
}

TEST_P(NativeTrace, NamesCxxFunctions) {
  EXPECT_EQ(Trace("shop::Cart::*,shop::Twice,shop::Label", "shop 3"),
            (Counts{{"shop::Cart::Add", 3}, {"shop::Twice", 6}, {"shop::Label", 3}}));
}

TEST_P(NativeTrace, KeepsEveryRegisterAndErrno) {
  Attach({"--trace", "touch_nothing,leaf"});
  EXPECT_EQ(subject_.Ask("registers 5000"), "5000");
  EXPECT_EQ(Tailfin("set", {"--values", "--callers"}).status, 0);
  EXPECT_EQ(subject_.Ask("registers 5000"), "5000");
  EXPECT_EQ(subject_.Ask("errno 100"), "100");
  EXPECT_EQ(Calls(), (Counts{{"touch_nothing", 10000}, {"leaf", 100}}));
}

TEST_P(NativeTrace, ExceptionsPassThrough) {
  const Counts expected{{"catcher", 50},
                        {"plain_frame threw std::runtime_error", 50},
                        {"inner_frame threw std::runtime_error", 50}};
  EXPECT_EQ(Trace(kFrames, "throw 50"), expected);
}

TEST_P(NativeTrace, RethrownExceptionsKeepTheirClass) {
  EXPECT_EQ(Trace("plain_frame", "rethrow 5"),
            (Counts{{"plain_frame threw std::runtime_error", 5}}));
}

TEST_P(NativeTrace, LongjmpEndsTheCallsThatItSkips) {
  const Counts expected{
      {"jump_target", 50}, {"plain_frame threw longjmp", 50}, {"inner_frame threw longjmp", 50}};
  EXPECT_EQ(Trace(kFrames, "jump 50"), expected);
}

TEST_P(NativeTrace, LongjmpLeavesASignalStack) {
  const Counts expected{
      {"jump_target", 5}, {"plain_frame threw longjmp", 10}, {"inner_frame threw longjmp", 10}};
  EXPECT_EQ(Trace(kFrames, "jump-from-handler 5"), expected);
}

TEST_P(NativeTrace, CoroutinesReturnOutOfOrder) {
  EXPECT_EQ(Trace("yield,resume", "switch 500"), (Counts{{"yield", 1000}, {"resume", 1002}}));
}

TEST_P(NativeTrace, ThreadsEndInsideCalls) {
  Trace(kFrames, "exit-thread 5");
  subject_.Ask("cancel-thread 5");
  EXPECT_EQ(subject_.Ask("cleanups 1"), "5");
  EXPECT_EQ(Calls(), (Counts{{"thread_frame threw thread exit", 10},
                             {"plain_frame threw thread exit", 10},
                             {"inner_frame threw thread exit", 10}}));
}

TEST_P(NativeTrace, AForkedChildReturnsFromItsParentsCalls) {
  EXPECT_EQ(Trace("*_frame,leaf", "fork 5"), (Counts{{"plain_frame", 5}, {"inner_frame", 5}}));
  sandbox_.MustRun({"dump", "--all", "-o", sandbox_.Path("all.tfin")});
  EXPECT_EQ(CountCalls(Recording::Load(sandbox_.Path("all.tfin")))["leaf"], 5);
}

TEST_P(NativeTrace, BacktraceSeesEveryCaller) {
  EXPECT_EQ(Trace(kFrames, "backtrace 2"), (Counts{{"plain_frame", 2}, {"inner_frame", 2}}));
}

TEST_P(NativeTrace, SamplesSeeEveryCaller) {
  Attach({"--trace", kFrames, "--cpu", "1ms"});
  subject_.Ask("spin 100");
  int spinning = 0;
  for (const Event& sample : Events("jdk.ExecutionSample")) {
    if (!sample.HasFrame("*Spin")) continue;
    ++spinning;
    EXPECT_FALSE(sample.truncated);
    const auto inner = std::ranges::find(sample.stack, "inner_frame");
    ASSERT_LT(inner + 1, sample.stack.end()) << sample;
    EXPECT_EQ(inner[1], "plain_frame");
    EXPECT_TRUE(sample.HasFrame("main")) << sample;
  }
  EXPECT_GT(spinning, 0);
}

TEST_P(NativeTrace, GivesValuesAndCallers) {
  Attach({"--trace", "describe,*_frame", "--values", "--callers"});
  EXPECT_EQ(subject_.Ask("describe 1"), "192");
  const std::string json =
      (Dump(sandbox_, subject_), sandbox_.MustRun({"print", sandbox_.Path("dump.tfin"), "--json"}));
  EXPECT_THAT(json, HasSubstr(R"("arguments":["-5","?","0xabc000","200","true"])"));
  EXPECT_THAT(json, HasSubstr(R"("returned":"192")"));

  EXPECT_EQ(Tailfin("set", {"--over", "500us"}).status, 0);
  subject_.Ask("spin 1");
  const std::vector<Event> calls = Events();
  ASSERT_THAT(calls, SizeIs(3));
  for (const Event& call : calls) {
    EXPECT_EQ(call.stack.at(0), call.fields.at("method"));
    EXPECT_TRUE(call.HasFrame("main") && !call.truncated) << call;
  }
}

TEST_P(NativeTrace, FollowsALibraryThatComesAndGoes) {
  const Outcome outcome = Tailfin("attach", {"--trace", "libplugin.so:plugin_*"});
  EXPECT_THAT(outcome.err, HasSubstr("waits for libplugin.so"));
  EXPECT_EQ(subject_.Ask("plugin 20"), "140");
  EXPECT_EQ(Calls(), (Counts{{"plugin_start", 20}, {"plugin_work", 40}}));
  EXPECT_EQ(Tailfin("detach").status, 0);
  EXPECT_EQ(subject_.Ask("plugin 1"), "7");
}

TEST_P(NativeTrace, RemovingATraceOrDetachingRestoresTheCode) {
  Attach({});  // Loading the agent leaves a stub in the unused end of libc's last page.
  const auto original = CodeOf(subject_);
  for (const Words& removal : {Words{"set", "--trace", "off"}, Words{"detach"}}) {
    EXPECT_EQ(Tailfin("attach", {"--trace", "*,libc.so:*"}).status, 0);
    EXPECT_TRUE(CodeOf(subject_) != original);
    // These calls begin while traced, and return afterwards.
    subject_.WriteLine("wait 1");
    WaitUntil("it waits", [&] {
      return ReadWholeFile("/proc/" + subject_.pid_text() + "/syscall")->starts_with("0 ");
    });
    EXPECT_EQ(Tailfin(removal[0], {removal.begin() + 1, removal.end()}).status, 0);
    EXPECT_TRUE(CodeOf(subject_) == original);
    EXPECT_EQ(subject_.Ask(""), "12");
  }
}

TEST_P(NativeTrace, IsSwitchedWhileThreadsRunThrowLoadAndWait) {
  Attach({"--over", "1s"});
  subject_.Ask("start 1");
  for (int round = 0; round < Scale("TAILFIN_TEST_TRACE_ROUNDS", 6); ++round) {
    const char* const pattern = round % 2 == 0 ? "*,libc.so:*" : "leaf,tail,libplugin.so:*";
    const Outcome outcome = Tailfin("set", {"--trace", pattern});
    ASSERT_EQ(outcome.status, 0) << outcome;
    ASSERT_EQ(subject_.Ask("jump 3"), "-3");
    ASSERT_EQ(subject_.Ask("switch 3"), "9");
    ASSERT_EQ(Tailfin("set", {"--trace", "off"}).status, 0);
  }
  EXPECT_EQ(subject_.Ask("stop 1"), "0");
}

TEST_P(NativeTrace, NamesWhatItLeavesAlone) {
  const Outcome outcome = Tailfin("attach", {"--trace", "leaf,too_short,vfork"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("too_short is not traced: it is too short"),
                                 HasSubstr("vfork is not traced: it returns twice")));
  EXPECT_THAT(Events("tailfin.UntracedFunction"), SizeIs(2));
}

TEST_P(NativeTrace, APatternThatMatchesNothingChangesNothing) {
  const Outcome outcome = Tailfin("attach", {"--trace", "outre"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("'outre' matches no function; did you mean outer"));
  Attach({"--trace", "outer"});
  EXPECT_EQ(Tailfin("set", {"--trace", "leaf,tial"}).status, 3);
  subject_.Ask("call 2");
  EXPECT_EQ(Calls(), (Counts{{"outer", 2}}));
}

INSTANTIATE_TEST_SUITE_P(Programs, NativeTrace, Values("subject", "subject_fixed"),
                         [](const auto& info) { return info.param; });

struct Heap {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t next_mapping = 0;
};

Heap HeapOf(const Child& child) {
  const std::string maps = ReadWholeFile("/proc/" + child.pid_text() + "/maps").value();
  const std::string rest = maps.substr(maps.rfind('\n', maps.find("[heap]")));
  return {std::stoull(rest, nullptr, 16), std::stoull(rest.substr(rest.find('-') + 1), nullptr, 16),
          std::stoull(rest.substr(rest.find('\n', rest.rfind("[heap]"))), nullptr, 16)};
}

// The kernel puts the heap of a program with a fixed address anywhere in the first gigabyte, or in
// its first 32 MiB before Linux 5.18. The jumps of the functions below land in the first 256 MiB,
// so of many starts this visits one for each 16 MiB of that range.
void ForEachPlaceOfHeap(const Words& environment, const std::function<void(Child&)>& visit) {
  constexpr uint64_t kSliceSize = 16 << 20;
  constexpr uint64_t kSlices = 16;
  std::set<uint64_t> visited;
  for (int start = 0; start < 1000 && visited.size() < kSlices; ++start) {
    Child subject({Program("subject_fixed")}, environment);
    subject.Ask("call 1");
    const uint64_t heap = HeapOf(subject).begin;
    if (heap / kSliceSize >= kSlices || !visited.insert(heap / kSliceSize).second) continue;
    SCOPED_TRACE(Message() << "the heap begins at " << std::hex << heap);
    visit(subject);
  }
  EXPECT_THAT(visited, Not(IsEmpty()));
}

TEST(NativeTraceAtAFixedAddress, LeavesRoomForALibraryThatMovesTheBreak) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  const Sandbox sandbox;
  ForEachPlaceOfHeap({"LD_PRELOAD=" + Program("libbreak_mover.so")}, [&](Child& subject) {
    const uint64_t end = HeapOf(subject).end;
    sandbox.MustRun({"attach", subject.pid_text(), "--trace", "outer,ping,pong,describe"});
    EXPECT_GE(HeapOf(subject).next_mapping - end, 128 << 20);
  });
}

TEST(NativeTraceAtAFixedAddress, WorksWhereverTheHeapBeginsAndTheHeapStillGrows) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  const Sandbox sandbox;
  ForEachPlaceOfHeap({}, [&](Child& subject) {
    const std::string answer = subject.Ask("call 5");
    const Outcome attach =
        sandbox.Tailfin({"attach", subject.pid_text(), "--trace", "outer,ping,pong,describe"});
    EXPECT_THAT(attach.err, Not(HasSubstr("not traced")));
    // That takes the heap past every landing.
    EXPECT_EQ(subject.Ask("allocate 4096"), "4096");
    EXPECT_EQ(subject.Ask("call 5"), answer);
    subject.Ask("ping 3");
    subject.Ask("describe 1");
    EXPECT_EQ(CountCalls(Dump(sandbox, subject)),
              (Counts{{"outer", 5}, {"ping", 2}, {"pong", 2}, {"describe", 1}}));
  });
}

TEST(NativeTraceAtLaunch, IsInPlaceBeforeMainInEveryProcess) {
  const Sandbox sandbox;
  const Outcome outcome =
      sandbox.Tailfin({"run", "--trace", "subject:main,outer", "-o", sandbox.Path("run.tfin"), "--",
                       "sh", "-c", "echo call 4 | \"$0\"", Program("subject")});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(CountCalls(Recording::Load(sandbox.Path("run.tfin"))),
            (Counts{{"main", 1}, {"outer", 4}}));
}

TEST(NativeTraceAtLaunch, FailsIfNoProcessHasTheFunction) {
  const Sandbox sandbox;
  const Outcome outcome = sandbox.Tailfin(
      {"run", "--trace", "outre", "-o", sandbox.Path("run.tfin"), "--", Program("subject")});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("did you mean outer"));
}

TEST(NativeTraceAtLaunch, LeavesAJvmItsOwnPatterns) {
  const Sandbox sandbox;
  const Outcome outcome =
      sandbox.Tailfin({"run", "--trace", "com.acme.Svc.handle,JNI_*,libjvm.so:JNI_CreateJavaVM",
                       "-o", sandbox.Path("run.tfin"), "--", JdkTool("java"), "-version"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(CountCalls(Recording::Load(sandbox.Path("run.tfin"))),
            (Counts{{"JNI_CreateJavaVM", 1}}));
}

TEST(NativeTraceAtLaunch, SaysThatACallFromJavaHasNoTrueDuration) {
  const Sandbox sandbox;
  const std::string function = "Java_java_io_FileOutputStream_writeBytes";
  sandbox.MustRun({"run", "--trace", "libjava.so:" + function, "-o", sandbox.Path("run.tfin"), "--",
                   JdkTool("java"), "-version"});
  const auto is_about_it =
      Field(&Event::fields, Contains(Pair("message", HasSubstr(function + " are recorded as"))));
  EXPECT_THAT(Recording::Load(sandbox.Path("run.tfin")).OfType("tailfin.Notice"),
              Contains(is_about_it).Times(1));
}

}  // namespace
}  // namespace tailfin::testing
