// --alloc, --leaks and native --lock on real processes, and the answers that they lead to.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <iterator>
#include <memory>
#include <sstream>

#include "tests/scenario/analysis/browser.hpp"
#include "tests/scenario/native_trace/traced.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kJemalloc = "libjemalloc.so.2";
constexpr double kMiB = 1 << 20;

std::vector<double> Numbers(const std::string& line) {
  std::istringstream words(line);
  return {std::istream_iterator<double>(words), {}};
}

class Memory : public Test, public Sandbox {
 protected:
  Child& Start(const Words& command, const Words& environment = {}) {
    child_ = std::make_unique<Child>(command, Environment() + environment);
    EXPECT_EQ(child_->ReadLine(), "ready");
    return *child_;
  }

  Child& StartNative(const std::string& program, const std::string& settings,
                     const std::string& allocator = "") {
    MustRun({"daemon", "start", "--rotate", "100ms"});
    return Start({BuildPath("tests/" + program)},
                 {"LD_PRELOAD=" + BuildPath("lib/libtailfin.so") + ' ' + allocator,
                  "TAILFIN_SETTINGS=cpu=off,on-full=wait," + settings});
  }

  static Words Java(const Words& options) {
    Words command{JdkTool("java"), "-Xmx256m", "-cp", BuildPath("tests/programs.jar")};
    if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
    return command + options + Words{"programs.Memory"};
  }

  void Tell(const std::string& verb, const Words& settings = {}) {
    MustRun(Words{verb, child_->pid_text()} + settings);
  }

  void Save(const Words& window = {}) {
    Tell("dump", window + Words{"-o", file_});
    MustRun({"verify", file_});
  }

  std::vector<Event> SaveAndLoad(const std::string& type) {
    Save();
    return Recording::Load(file_).OfType(type);
  }

  std::string View(const std::string& name, const Words& options = {}) {
    return MustRun(Words{"view", name, file_, "--json"} + options);
  }

  double Query(const std::string& sql) {
    return std::stod(
        JsonAt(MustRun({"query", file_, "SELECT (" + sql + ") AS n", "--json"}), "/0/n"));
  }

  int Check(const std::string& rule) { return Tailfin({"check", file_, "--fail-if", rule}).status; }

  static constexpr double kTolerance = 0.05;

  // Each site has 20,000 samples or more, or only sure ones, so 5% is seven standard deviations.
  void ExpectTrueBytes(const Words& sites) {
    const std::vector<double> truth = Numbers(child_->Ask("churn"));
    Save();
    EXPECT_EQ(Check("dropped > 0"), 0);
    for (size_t index = 0; index < sites.size(); ++index) {
      const std::string view = View("allocations", {"--method", sites[index]});
      EXPECT_THAT(JsonAt(view, "/0/site"), EndsWith(sites[index]));
      EXPECT_NEAR(std::stod(JsonAt(view, "/0/bytes")), truth.at(index),
                  truth.at(index) * kTolerance)
          << sites[index];
    }
  }

  // The daemon also forgets, meanwhile, every name that nothing holds on to.
  void EvictAllocations() {
    MustRun({"daemon", "start", "--keep", "1s"});
    WaitUntil("the allocations are evicted", [&] {
      usleep(200'000);
      Save();
      return View("allocations", {"--method", "planted*,*ater"}) == "[]\n";
    });
  }

  void ExpectLeak(const std::string& site, const std::string& klass, double bytes,
                  const std::string& freed_site) {
    const std::string view = View("leaks");
    EXPECT_EQ(JsonAt(view, "/0/site"), site) << view;
    EXPECT_EQ(JsonAt(view, "/0/class"), klass);
    EXPECT_NEAR(std::stod(JsonAt(view, "/0/live")), bytes, bytes * kTolerance);
    EXPECT_THAT(view, Not(HasSubstr("[unknown]")));
    EXPECT_EQ(Check("leaks(" + freed_site + ") > 100k"), 0);
    EXPECT_EQ(Check("leaks(" + site + ") > 20M"), 1);
  }

  std::string JfrView(const std::string& name) {
    MustRun({"convert", file_, "-o", Path("dump.jfr")});
    const Outcome outcome =
        RunCommand({JdkTool("jfr"), "view", "--width", "200", name, Path("dump.jfr")});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  void ExpectQuietEnd() {
    const Outcome outcome = child_->Finish();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.out + outcome.err, "");
  }

  std::unique_ptr<Child> child_;
  std::string file_ = Path("dump.tfin");
};

const Words kNativeSites{"small_blocks", "medium_blocks", "large_blocks"};

TEST_F(Memory, NativeBytesAreTrueFromLaunchWithLazyBindingAndJemalloc) {
  StartNative("memory_subject_lazy", "alloc=8k", kJemalloc);
  ExpectTrueBytes(kNativeSites);
  if (JdkVersion() >= 21) {
    EXPECT_THAT(JfrView("allocation-by-site"), HasSubstr("medium_blocks"));
  }
  ExpectQuietEnd();
}

TEST_F(Memory, NativeBytesAreTrueAfterAttachAndDetachLeavesNoHook) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  Child& child = Start({BuildPath("tests/memory_subject")});
  Tell("attach", {"--on-full", "wait"});
  const std::string unhooked = child.Ask("hooks");
  Tell("set", {"--alloc", "8k", "--leaks", "--lock", "1ms"});
  EXPECT_GT(std::stoi(child.Ask("hooks")), std::stoi(unhooked));
  ExpectTrueBytes(kNativeSites);
  const double leaked = std::stod(child.Ask("leak"));
  Tell("detach");
  EXPECT_EQ(child.Ask("hooks"), "0");

  // What was alive at the detach stays on record, and a new attach starts afresh.
  Save();
  ExpectLeak("planted_leak", "malloc", leaked, "free_later");
  Tell("attach", {"--leaks"});
  child.Ask("contend");
  Save();
  EXPECT_THAT(View("leaks"), Not(HasSubstr("planted_leak")));
  ExpectQuietEnd();
}

TEST_F(Memory, WhatTheAgentAllocatesIsNotThePrograms) {
  StartNative("memory_subject", "alloc=1k");
  Tell("set", {"--cpu", "10ms"});  // The agent's thread lists the others, in a block of 32k.
  for (const Event& sample : SaveAndLoad("jdk.ObjectAllocationSample")) {
    EXPECT_NE(sample.thread, "tailfin");
  }
}

TEST_F(Memory, NativeLeakOutlastsItsChunksForksAndSigkill) {
  Child& child = StartNative("memory_subject_lazy", "alloc=8k,leaks=on");
  const double leaked = std::stod(child.Ask("leak"));
  EXPECT_EQ(child.Ask("fork"), "7 7");
  EvictAllocations();
  ExpectLeak("planted_leak", "malloc", leaked, "free_later");
  EXPECT_GT(std::stod(JsonAt(View("leaks"), "/0/youngest")), 1e9);

  // Two dumps of one process list the same blocks, which count once.
  Tell("dump", {"-o", Path("first.tfin")});
  Tell("dump", {"-o", Path("second.tfin")});
  MustRun({"convert", Path("second.tfin"), Path("first.tfin"), "-o", file_});
  ExpectLeak("planted_leak", "malloc", leaked, "free_later");
  EXPECT_EQ(Check("leaks > 150M"), 0);

  MustRun({"daemon", "stop"});
  MustRun({"daemon", "start", "--keep", "1h"});
  WaitUntil("the new daemon has the process", [&] {
    return Tailfin({"set", child.pid_text(), "--cpu", "off"}).status == 0;
  });
  child.Kill();
  Save({"--last", "1s"});
  ExpectLeak("planted_leak", "malloc", leaked, "free_later");
}

TEST_F(Memory, AFullTableOfLiveBlocksStillGivesTrueBytes) {
  Child& child = StartNative("memory_subject", "alloc=1k,leaks=on");
  const double leaked = std::stod(child.Ask("leak"));
  Save();
  const double blocks = Query("SELECT count(*) FROM jdk.OldObjectSample");
  EXPECT_LE(blocks, 32768);
  EXPECT_LT(blocks,
            Query("SELECT count(*) FROM jdk.ObjectAllocationSample WHERE objectSize = 1500"));
  ExpectLeak("planted_leak", "malloc", leaked, "free_later");
}

TEST_F(Memory, ALibraryThatIsLoadedLaterIsHooked) {
  Child& child = StartNative("memory_subject", "alloc=16k", kJemalloc);
  ASSERT_EQ(child.Ask("open " + BuildPath("tests/libmemory_plugin.so")), "ok");
  child.Ask("plugin");
  Save();
  EXPECT_EQ(std::stod(JsonAt(View("allocations"), "/0/bytes")), 64 * kMiB);
  Tell("set", {"--leaks"});
  child.Ask("plugin");
  Save();
  EXPECT_EQ(std::stod(JsonAt(View("leaks"), "/0/live")), 32 * kMiB);
  ExpectQuietEnd();
}

TEST_F(Memory, ALibraryThatIsBoundDeeplyKeepsItsOwnAllocator) {
  Child& child = StartNative("memory_subject", "alloc=off", kJemalloc);
  ASSERT_EQ(child.Ask("deep " + BuildPath("tests/libmemory_plugin.so")), "ok");
  Tell("set", {"--alloc", "16k", "--leaks"});
  EXPECT_EQ(child.Ask("plugin"), "ok");
  ExpectQuietEnd();
}

TEST_F(Memory, HooksComeAndGoWhileThreadsAllocateLockAndLoadLibraries) {
  Child& child = StartNative("memory_subject_lazy", "alloc=off", kJemalloc);
  child.Ask("bustle " + BuildPath("tests/libmemory_plugin.so"));
  for (int round = Scale("TAILFIN_TEST_HOOK_ROUNDS", 10); round > 0; --round) {
    Tell("set", {"--alloc", "64k", "--leaks", "--lock", "0ms"});
    EXPECT_EQ(child.Ask("fork"), "7 7");
    Tell("set", {"--alloc", "off", "--leaks", "off", "--lock", "off"});
  }
  Save();
  EXPECT_THAT(View("allocations"), HasSubstr("allocate_for_ever"));
  EXPECT_EQ(child.Kill().status, 128 + SIGKILL);
}

TEST_F(Memory, ASnapshotHasTheLiveBlocks) {
  Child& child = StartNative("memory_subject", "leaks=on");
  child.Ask("leak");
  Tell("trigger", {"rss > 1M", "--after", "0s"});
  WaitUntil("the snapshot is complete", [&] {
    const Outcome dump = Tailfin({"dump", "s1", "-o", file_});
    return dump.status == 0 && dump.err.find("goes on") == std::string::npos;
  });
  EXPECT_EQ(JsonAt(View("leaks"), "/0/site"), "planted_leak");
}

TEST_F(Memory, RedisKeysAreAliveUntilTheyAreDeleted) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  const std::string socket = Path("redis.sock");
  child_ =
      std::make_unique<Child>(Words{"redis-server", "--port", "0", "--unixsocket", socket, "--save",
                                    "", "--dir", Path(""), "--logfile", "/dev/null"});
  const auto ask = [&](const Words& words) {
    return RunCommand(Words{"redis-cli", "-s", socket} + words).out;
  };
  WaitUntil("redis answers", [&] { return ask({"ping"}) == "PONG\n"; });
  Tell("attach", {"--alloc", "8k", "--leaks", "--lock", "0ms", "--on-full", "wait"});
  ask({"eval", "for i = 1, 20000 do redis.call('setrange', i, 3999, 'x') end", "0"});
  Save();
  const std::string sum = "SELECT total(weight) FROM jdk.OldObjectSample";
  EXPECT_THAT(View("leaks", {"--limit", "1", "--method", "setrangeCommand"}), HasSubstr("sds"));
  EXPECT_NEAR(Query(sum), 20000 * 4100, 20000 * 4100 * 0.05);
  EXPECT_EQ(ask({"flushall"}), "OK\n");
  Save();
  EXPECT_EQ(Check("leaks > 1M"), 0);
  Tell("detach");
  EXPECT_EQ(ask({"incr", "counter"}), "1\n");
}

TEST_F(Memory, APlantedMutexIsFirstInTheLockView) {
  Child& child = StartNative("memory_subject_lazy", "lock=1ms");
  std::istringstream answer(child.Ask("contend"));
  double least = 0, most = 0;
  std::string address;
  answer >> least >> most >> address;
  const std::vector<Event> waits = SaveAndLoad("jdk.JavaMonitorEnter");
  EXPECT_THAT(waits, Contains(Field(&Event::fields, Contains(Pair("address", address)))));
  const std::string view = View("locks");
  EXPECT_EQ(JsonAt(view, "/0/site"), "wait_for_planted");
  EXPECT_EQ(JsonAt(view, "/0/class"), "pthread_mutex_t");
  EXPECT_THAT(std::stod(JsonAt(view, "/0/total")) / 1000, AllOf(Ge(least * 0.99), Le(most)));
  EXPECT_EQ(JsonAt(view, "/1/site"), "wait_for_other");
  EXPECT_EQ(JsonAt(view, "/1/waits"), "1");
  EXPECT_EQ(Check("lock(wait_for_planted) > 20ms"), 1);
  EXPECT_EQ(Check("lock(main) > 0ms"), 0);
  if (JdkVersion() >= 21) {
    EXPECT_THAT(JfrView("contention-by-site"), HasSubstr("wait_for_planted"));
  }

  Tell("set", {"--lock", "1h"});
  child.Ask("contend");
  EXPECT_EQ(SaveAndLoad("jdk.JavaMonitorEnter").size(), waits.size());
  ExpectQuietEnd();
}

TEST_F(Memory, JavaBytesAreTrueAfterAttach) {
  if (JdkVersion() < 11) GTEST_SKIP() << "the JVM cannot sample its heap";
  Child& jvm = Start(Java({"-Xcheck:jni", "-XX:+UseG1GC"}));
  Tell("attach", {"--alloc", "8k", "--leaks", "--on-full", "wait"});
  ExpectTrueBytes({"smallObjects", "mediumArrays", "largeArrays"});
  EXPECT_EQ(JsonAt(View("allocations", {"--method", "smallObjects"}), "/0/class"),
            "programs.Memory$Order");
  EXPECT_EQ(JsonAt(View("allocations", {"--method", "mediumArrays"}), "/0/class"), "long[]");
  // Being watched must not keep the large arrays from being freed by young collections.
  EXPECT_EQ(Check("leaks(*Objects,*Arrays) > 10M"), 0);
  if (JdkVersion() >= 21) {
    EXPECT_THAT(JfrView("allocation-by-site"), ContainsRegex("smallObjects.* 3[1-5].[0-9]+%"));
  }

  Tell("detach");
  const auto count_samples = [&] {
    Save();
    return Query("SELECT count(*) FROM jdk.ObjectAllocationSample");
  };
  const double samples = count_samples();
  jvm.Ask("churn");
  EXPECT_EQ(count_samples(), samples);
  Tell("attach", {"--alloc", "512k"});
  jvm.Ask("churn");
  EXPECT_GT(count_samples(), samples + 1000);
  ExpectQuietEnd();
}

class JavaLeak : public Memory, public WithParamInterface<const char*> {};

TEST_P(JavaLeak, OutlastsItsChunksAndSigkill) {
  const std::string collector = GetParam();
  if (JdkVersion() < (collector == "Z" ? 17 : 11)) GTEST_SKIP() << "the JVM is too old";
  MustRun({"daemon", "start", "--rotate", "100ms"});
  Child& jvm =
      Start(Java({"-XX:+Use" + collector + "GC", "-agentpath:" + BuildPath("lib/libtailfin.so") +
                                                     "=alloc=4k,leaks=on,on-full=wait"}));
  const double leaked = std::stod(jvm.Ask("leak"));
  EvictAllocations();
  MustRun({"daemon", "start", "--keep", "1h"});
  jvm.Kill();
  Save({"--last", "1s"});
  ExpectLeak("programs.Memory.plantedLeak", "int[]", leaked, "dropLater");
  EXPECT_NEAR(std::stod(JsonAt(View("leaks", {"--method", "keepLarge"}), "/0/live")), 9 * kMiB,
              100);
  if (JdkVersion() >= 21 && collector == "G1") {
    EXPECT_THAT(JfrView("memory-leaks-by-site"), HasSubstr("plantedLeak"));
    EXPECT_THAT(JfrView("memory-leaks-by-class"), HasSubstr("int[]"));
  }
}

INSTANTIATE_TEST_SUITE_P(Collectors, JavaLeak, Values("G1", "Z"),
                         [](const auto& info) { return info.param; });

TEST_F(Memory, TheLeakBehindAnOutOfMemoryErrorIsFirst) {
  if (JdkVersion() < 11) GTEST_SKIP() << "the JVM cannot sample its heap";
  Child& run = Start(Words{BuildPath("bin/tailfin"), "run", "--leaks", "-o", file_, "--"} +
                     Java({"-Xmx64m", "-XX:+UseSerialGC", "-XX:+ExitOnOutOfMemoryError"}));
  run.Ask("churn");
  run.WriteLine("exhaust");
  EXPECT_EQ(run.Finish().status, 3);
  const std::string view = View("leaks");
  EXPECT_EQ(JsonAt(view, "/0/site"), "programs.Memory.leakForEver");
  EXPECT_EQ(JsonAt(view, "/0/class"), "short[]");
  EXPECT_THAT(Recording::Load(file_).OfType("jdk.ObjectAllocationSample"), IsEmpty());
}

TEST_F(Memory, ViewsAndRulesReadTheJdksOwnRecordings) {
  if (JdkVersion() < 17) GTEST_SKIP() << "its JFR has no allocation samples";
  file_ = Path("own.jfr");
  Child& jvm = Start(
      Java({"-XX:+UseG1GC", "-Xlog:jfr+startup=off",
            "-XX:StartFlightRecording=settings=profile,jdk.SafepointBegin#enabled=false,filename=" +
                file_}));
  for (const char* command : {"contend", "churn", "leak"}) jvm.Ask(command);
  ExpectQuietEnd();

  const std::string locks = View("locks", {"--method", "programs.*"});
  EXPECT_THAT(locks, ContainsRegex("Memory.Order.*takeMonitor"));
  EXPECT_THAT(locks, ContainsRegex("ReentrantLock.NonfairSync.*takeLock"));
  EXPECT_THAT(locks, Not(HasSubstr("ArrayList")));
  EXPECT_EQ(Check("lock(takeLock) > 20ms"), 1);
  EXPECT_THAT(View("hot-methods", {"--by", "jdk.ThreadPark"}),
              AllOf(HasSubstr("Memory.contend"), Not(HasSubstr("takeLock"))));
  EXPECT_THAT(View("allocations"), HasSubstr("programs.Memory."));

  const std::string forced =
      " JOIN jdk.GarbageCollection c USING (gcId) WHERE cause = 'System.gc()'";
  const std::string view = View("gc");
  std::string row = "/0/";
  while (JsonAt(view, row + "cause") != "System.gc()") ++row[1];
  EXPECT_EQ(JsonAt(view, row + "collections"), "2");
  EXPECT_EQ(std::stod(JsonAt(view, row + "total")),
            Query("SELECT sum(p.duration) FROM jdk.GCPhasePause p" + forced));
  EXPECT_EQ(
      std::stod(JsonAt(view, row + "heapAfter")),
      Query("SELECT max(heapUsed) FROM jdk.GCHeapSummary" + forced + " AND \"when\" = 'After GC'"));
  const auto nanoseconds = [&](const std::string& sum) {
    return std::to_string(
               std::llround(Query("SELECT " + sum + "(duration) FROM jdk.GCPhasePause"))) +
           "ns";
  };
  for (const std::string& rule :
       Words{"gc == " + nanoseconds("sum"), "max(GC) == " + nanoseconds("max"), "heap > 30M"}) {
    EXPECT_EQ(Check(rule), 1) << rule;
  }
  EXPECT_EQ(Check("heap > 80M"), 0);
  EXPECT_EQ(Check("heap(main) > 1G"), 2);

  MustRun({"convert", file_, "-o", Path("own.pb.gz")});
  const std::string profile = RunCommand({BuildPath("tests/pprof"), "-raw", Path("own.pb.gz")}).out;
  for (const char* type : {"alloc/bytes", "lock/nanoseconds", "gc/nanoseconds"}) {
    EXPECT_THAT(profile, HasSubstr(type));
  }

  MustRun({"convert", file_, "-o", Path("own.html")});
  Browser browser(Path("chromium"));
  browser.Open(Path("own.html"));
  EXPECT_THAT(browser.Text("#tab tbody tr"), StartsWith(JsonAt(View("allocations"), "/0/site")));
  browser.Click("#tabs button:last-child");
  EXPECT_THAT(browser.Text("#tab"), HasSubstr("System.gc() G1Full"));
  browser.Click("#tabs button:nth-last-child(2)");
  browser.Click("#tab tbody tr");
  EXPECT_EQ(browser.Evaluate("byId('event').selectedOptions[0].text"), "Lock waits");
  EXPECT_THAT(browser.Text("#matched"), HasSubstr("% matched"));
}

}  // namespace
}  // namespace tailfin::testing
