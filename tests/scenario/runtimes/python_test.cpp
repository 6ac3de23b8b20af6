// Debian's CPython, and those in TAILFIN_TEST_PYTHONS, which has paths with colons between them.
#include <fmt/core.h>

#include <csignal>
#include <set>

#include "common/settings/units.hpp"
#include "tests/scenario/runtimes/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

// It runs each line of its input, and answers with the result.
constexpr const char* kShop = R"(import sys, threading, time, zlib
PAGE = bytes(range(256)) * 4000
def score(n):
    total = 0
    for i in range(n):
        total += i * i % 7
    return total
def pack():
    zlib.compress(PAGE, 9)
def serve(work, seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()
def together(*jobs):
    threads = [threading.Thread(target=serve, name=name, args=job) for name, *job in jobs]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
def scoring(): score(100_000)
def größe(lock):
    lock.acquire()
def block(name):
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=größe, name=name, args=(lock,), daemon=True).start()
def a2(x): return x + 1
def a1(x): return a2(x) + a2(x)
def b2(x, y, z): return x + y + z
def b1(x): return b2(x, 1, 2)
def c2():
    yield from range(3)
def c1(x): return sum(c2())
def calling():
    for _ in range(5000): a1(1); b1(1); c1(1)
def descend(depth):
    descend(depth - 1) if depth > 1 else scoring()
def has_gil(): return getattr(sys, "_is_gil_enabled", lambda: True)()
def fork_in_c():
    import ctypes
    return ctypes.PyDLL(None).fork() or time.sleep(60) or sys.exit()
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
)";

Words ListPythons() {
  Words pythons{"/usr/bin/python3"};
  const char* const more = getenv("TAILFIN_TEST_PYTHONS");
  for (std::string_view rest = more != nullptr ? more : ""; !rest.empty();
       rest = SplitAt(':', rest).second)
    pythons.emplace_back(SplitAt(':', rest).first);
  return pythons;
}

class Python : public RuntimeTest, public WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (geteuid() != 0 &&
        ReadWholeFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0")[0] != '0')
      GTEST_SKIP() << "Yama forbids reading it";
  }
  void Start(const Words& options) {
    shop_.emplace(Words{GetParam(), "-B", Write("shop.py", kShop)});
    ASSERT_EQ(shop_->ReadLine(), "ready");
    MustRun(Words{"attach", shop_->pid_text()} + options);
  }
  static Samples OfThread(Samples samples, const std::string& name) {
    std::erase_if(samples, [&](const Event& sample) { return sample.thread != name; });
    return samples;
  }
  // How many are missed depends on the machine's load, so it has the work done until there are
  // enough others.
  Samples Collect(const std::string& work, const std::string& thread, size_t count) {
    Samples samples;
    WaitUntil("there are enough samples", [&] {
      shop_.value().Ask(work);
      samples = OfThread(Dump(shop_.value()).OfType("jdk.ExecutionSample"), thread);
      std::erase_if(samples, IsMissed);
      return samples.size() >= count;
    });
    return samples;
  }
  static bool IsMissed(const Event& sample) {
    return sample.HasFrame("[missed Python stack]") || sample.HasFrame("[not sampled]");
  }

  std::optional<Child> shop_;
};
INSTANTIATE_TEST_SUITE_P(, Python, ValuesIn(ListPythons()));

TEST_P(Python, FramesHaveLinesAndLieAmongNativeOnes) {
  Start({"--cpu", "4ms"});
  const Samples scoring = Collect("together(('scorer', scoring, 0.4))", "scorer", 80);
  const Samples packing = Collect("together(('packer', pack, 0.4))", "packer", 80);
  EXPECT_GT(ShareWith(scoring, {"shop.score", "shop.scoring", "shop.serve", "threading.*run"}),
            0.9);
  EXPECT_GT(ShareWith(packing, {"deflate", "shop.pack", "shop.serve"}), 0.7);
  for (const Event& sample : scoring) {
    EXPECT_FALSE(sample.HasFrame("_PyEval*") || sample.HasFrame("deflate")) << sample;
    if (!sample.HasFrame("shop.score")) continue;
    EXPECT_THAT(LineOf(sample, "shop.score"), AnyOf(-1, AllOf(Ge(3), Le(7))));
    EXPECT_EQ(LineOf(sample, "shop.serve"), 13);
  }
  EXPECT_GT(ShareOf(scoring,
                    [](const Event& one) {
                      return one.HasFrame("shop.score") && LineOf(one, "shop.score") == 6;
                    }),
            0.4);
  const double percent =
      100 * ShareWith(Recording::Load(file_).OfType("jdk.ExecutionSample"), {"shop.score"});
  for (const auto& [limit, status] : {std::pair(percent - 1, 1), std::pair(percent + 1, 0)}) {
    const std::string rule = fmt::format("share(score) > {:.1f}%", limit);
    EXPECT_EQ(Tailfin({"check", file_, "--fail-if", rule}).status, status) << rule;
  }
  MustRun({"convert", file_, "-o", Path("run.jfr")});
  EXPECT_THAT(MustRun({"query", Path("run.jfr"),
                       "SELECT DISTINCT kind FROM frames WHERE method = 'shop.score'"}),
              HasSubstr("python"));
}

// Each of these functions is called only by one with the same letter.
TEST_P(Python, StacksOfCodeThatDoesNothingButCallAreTrueOrMarked) {
  Start({"--cpu", "1ms"});
  const Samples samples = Collect("serve(calling, 1)", "MainThread", 1500);
  const auto is_impossible = [](const Event& sample) {
    std::set<char> letters;
    for (const std::string& frame : sample.stack) {
      if (frame.size() == 7 && frame.starts_with("shop.")) letters.insert(frame[5]);
    }
    return letters.size() > 1;
  };
  EXPECT_LT(ShareOf(samples, is_impossible) + ShareWith(samples, {"[torn Python stack]"}), 0.005);
  EXPECT_GT(ShareWith(samples, {"shop.*1", "shop.calling", "shop.serve", "shop.<module>"}), 0.3);
}

TEST_P(Python, ADeepStackIsWhole) {
  Start({"--cpu", "4ms"});
  const Samples samples = Collect("together(('deep', lambda: descend(900), 0.4))", "deep", 80);
  const auto is_whole = [](const Event& sample) {
    return std::ranges::count(sample.stack, "shop.descend") == 900 && !sample.truncated &&
           sample.HasFrame("threading.*_bootstrap");
  };
  EXPECT_GT(ShareOf(samples, is_whole), 0.6);
}

TEST_P(Python, WaitsHaveFramesAndThoseForTheGilItsHolder) {
  Start({"--wall", "10ms"});
  shop_->Ask("block('wörker with a long name')");
  shop_->Ask("together(('one', scoring, 0.4), ('two', scoring, 0.4))");
  const Samples waits = Dump(*shop_).OfType("tailfin.WallSample");
  EXPECT_GT(ShareWith(OfThread(waits, "wörker with a long name"), {"shop.größe"}), 0);
  const auto is_for_gil = [](const Event& wait) {
    return wait.fields.at("waitingFor") == "GIL" && wait.fields.at("owner") == "two" &&
           wait.HasFrame("shop.score");
  };
  EXPECT_EQ(ShareOf(OfThread(waits, "one"), is_for_gil) > 0, shop_->Ask("has_gil()") == "True");
}

TEST_P(Python, ThreadsShowsAProcessThatIsNotRecorded) {
  shop_.emplace(Words{GetParam(), "-B", Write("shop.py", kShop)});
  shop_->ReadLine();
  shop_->Ask("block('waiter')");
  shop_->WriteLine("serve(scoring, 100)");
  WaitUntil("both are in their places", [&] {
    return Value(MustRun({"threads", shop_->pid_text()}),
                 AllOf(HasSubstr("(shop.py)"),
                       ContainsRegex("\"MainThread\"[^\"]* shop.score:[56]\n +shop.scoring:18"),
                       ContainsRegex("\"waiter\"[^\"]* shop.größe:20\n")));
  });
}

TEST_P(Python, AForkOfWhichItDoesNotKnowHasFrames) {
  shop_.emplace(Words{GetParam(), "-B", Write("shop.py", kShop)});
  shop_->ReadLine();
  const std::string child = shop_->Ask("fork_in_c()");
  WaitUntil("the child has frames", [&] {
    return Value(MustRun({"threads", child}), HasSubstr("shop.fork_in_c"));
  });
  kill(std::stoi(child), SIGKILL);
}

TEST_P(Python, AForkAndAnOrdinaryUsersRunHaveFramesToo) {
  const Words confined =
      geteuid() == 0 ? Words{"setpriv", "--bounding-set=-all", "--inh-caps=-all"} : Words{};
  Write("shop.py", kShop);
  const std::string script =
      Write("forks.py",
            "import os, shop\nchild = os.fork()\n"
            "os.waitpid(child, 0) if child else shop.serve(shop.scoring, 1)\n");
  const Outcome run = RunCommand(confined + Words{BuildPath("bin/tailfin"), "run", "-o", file_,
                                                  "--", GetParam(), "-B", script},
                                 Environment());
  ASSERT_EQ(run.status, 0) << run;
  Samples samples = Recording::Load(file_).OfType("jdk.ExecutionSample");
  std::erase_if(samples, IsMissed);
  EXPECT_GT(ShareWith(samples, {"shop.score", "forks.<module>"}), 0.6);
}

TEST_F(RuntimeTest, AnUnknownPythonGetsNativeFramesAndANotice) {
  Write("python.c", R"(#include <time.h>
    const unsigned long Py_Version = 0x036300f0;
    char _PyRuntime[4096] = "xdebugpy";
    void Py_Initialize(void) {}
    void _PyEval_EvalFrameDefault(void) { while (clock() < 300000) for (volatile int i = 0; i < 99999; i++); }
    int main(void) { _PyEval_EvalFrameDefault(); })");
  Build("cc -rdynamic python.c -o python3.99");
  const Recording recording = Record({"--outside"}, {Path("python3.99")});
  EXPECT_GT(
      ShareWith(recording.OfType("jdk.ExecutionSample"), {"_PyEval_EvalFrameDefault", "main"}),
      0.8);
  EXPECT_THAT(
      run_.err,
      ContainsRegex("no Python frames, since .* CPython 3.9 to 3.15, and .*python3.99 is another"));
}

}  // namespace
}  // namespace tailfin::testing
