// `gc` has all the time for which the JVM held its threads, as the JVM's own log and JFR tell it.
// See Collected.java.

#include <cmath>
#include <numeric>
#include <set>
#include <sstream>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
using model::kMillisecond;
using model::Nanos;

constexpr Nanos kHour = 3600 * model::kSecond;

struct JvmLog {
  explicit JvmLog(const std::string& path, int64_t first_id = 0) {
    std::istringstream lines(ReadWholeFile(path).value());
    bool has_paused = false;
    for (std::string line; std::getline(lines, line);) {
      const auto after = [&](const std::string& label) {
        return std::stod(line.substr(line.rfind(label) + label.size()));
      };
      if (line.starts_with("GC(") && line.find(" Pause ") != std::string::npos &&
          line.ends_with("ms")) {
        const int64_t id = std::lround(after("GC("));
        has_paused = id >= first_id;
        if (has_paused) pauses.emplace(std::to_string(id), line);
      } else if (line.starts_with("Allocation Stall (")) {
        stalls.push_back(std::llround(after(") ") * kMillisecond));
      } else if (line.starts_with("Safepoint ") && std::exchange(has_paused, false)) {
        safepoints.push_back(std::llround(after("Total: ")));
      } else if (line.starts_with("Total time") && std::exchange(has_paused, false)) {
        safepoints.push_back(std::llround(after("stopped: ") * model::kSecond));
      }
    }
  }

  std::multimap<std::string, std::string> pauses;  // By the id of the collection.
  std::vector<Nanos> safepoints;                   // Those with a pause.
  std::vector<Nanos> stalls;
};

double SumOf(const std::vector<Nanos>& times) {
  return static_cast<double>(std::accumulate(times.begin(), times.end(), Nanos{0}));
}

std::vector<Nanos> DurationsOf(const Events& events) {
  std::vector<Nanos> durations;
  for (const Event& event : events) durations.push_back(event.duration);
  return durations;
}

// The time that at least one of the events covers.
Nanos TimeCoveredBy(Events events) {
  std::ranges::sort(events, {}, &Event::start);
  Nanos covered = 0, until = 0;
  for (const Event& event : events) {
    covered += std::max<Nanos>(event.start + event.duration - std::max(until, event.start), 0);
    until = std::max(until, event.start + event.duration);
  }
  return covered;
}

class JvmCollector : public JvmTest {
 protected:
  std::string Run(const Words& options, const std::string& work) {
    const Words log{"-Xlog:gc,safepoint" + std::string(IsZgc(options) ? ",gc+phases" : "") +
                    ":file=" + LogPath() + ":none"};
    const Outcome outcome = sandbox_.Tailfin(Words{"run", "--cpu", "off", "-o", DumpPath(), "--"} +
                                             Java(options + log, "Collected") + Words{work});
    EXPECT_EQ(outcome.status, 0) << outcome;
    recording_ = Recording::Load(DumpPath());
    return outcome.out;
  }
  static bool IsZgc(const Words& options) {
    return std::ranges::count(options, "-XX:+UseZGC") != 0;
  }
  std::string LogPath() const { return sandbox_.Path("gc.log"); }
  std::string JfrPath() const { return sandbox_.Path("own.jfr"); }

  // JFR is asked for nothing else, which keeps it quick.
  Words WithJfr() const {
    std::string text = R"(<configuration version="2.0" label="Collector">)";
    for (const char* type :
         {"GarbageCollection", "GCPhasePause", "SafepointBegin", "ZAllocationStall"}) {
      text += std::string("<event name=\"jdk.") + type +
              R"("><setting name="enabled">true</setting></event>)";
    }
    const std::string settings = sandbox_.Path("collector.jfc");
    ReplaceFile(settings, text + "</configuration>");
    return {"-Xlog:jfr+startup=off", "-Djava.io.tmpdir=" + sandbox_.Path(""),
            "-XX:StartFlightRecording=settings=" + settings + ",filename=" + JfrPath()};
  }
  Recording LoadJfr() {
    const std::string copy = sandbox_.Path("own.tfin");
    sandbox_.MustRun({"convert", JfrPath(), "-o", copy});
    return Recording::Load(copy);
  }

  bool Holds(const std::string& file, const std::string& measure, Nanos above, Nanos below) {
    const auto fails = [&](const std::string& rule) {
      return sandbox_.Tailfin({"check", file, "--fail-if", rule}).status == 1;
    };
    return fails(measure + " > " + std::to_string(above) + "ns") &&
           fails(measure + " < " + std::to_string(below) + "ns");
  }

  // Starting JFR takes collections, and JDK 17 does it before it lets an agent in.
  int64_t FirstIdAfterStart() const {
    return std::ranges::min(recording_.OfType("jdk.GCPhasePause"), {}, &Event::start)
               .Number("gcId") +
           1;
  }

  void ExpectWhatTheLogHas(int64_t first_id = 0) {
    const auto since_first = [&](const std::string& type) {
      Events events = recording_.OfType(type);
      std::erase_if(events, [&](const Event& event) { return event.Number("gcId") < first_id; });
      return events;
    };
    const JvmLog log(LogPath(), first_id);
    const Events pauses = since_first("jdk.GCPhasePause");
    const Events collections = since_first("jdk.GarbageCollection");
    ASSERT_GE(log.pauses.size(), 3);
    EXPECT_EQ(pauses.size(), log.pauses.size());
    for (const Event& pause : pauses) {
      const auto [first, end] = log.pauses.equal_range(pause.fields.at("gcId"));
      EXPECT_THAT(std::vector(first, end), Contains(Pair(_, HasSubstr(pause.fields.at("name")))));
    }
    for (const Event& collection : collections) {
      const std::string& id = collection.fields.at("gcId");
      EXPECT_THAT(Where(collections, "gcId", id), SizeIs(1));
      const double sum = SumOf(DurationsOf(Where(pauses, "gcId", id)));
      EXPECT_NEAR(collection.Number("sumOfPauses"), sum, sum / 100 + 1000) << collection;
    }
    EXPECT_THAT(Where(collections, "cause", "System.gc()"), Not(IsEmpty()));

    const Events safepoints = since_first("tailfin.GCSafepoint");
    EXPECT_EQ(safepoints.size(), log.safepoints.size());
    EXPECT_NEAR(SumOf(DurationsOf(safepoints)), SumOf(log.safepoints), SumOf(log.safepoints) / 100);
    Events holds;
    for (const char* type : {"tailfin.GCSafepoint", "jdk.GCPhasePause", "tailfin.GCStall"}) {
      std::ranges::copy(recording_.OfType(type), std::back_inserter(holds));
    }
    const Nanos held = TimeCoveredBy(holds);
    EXPECT_TRUE(Holds(DumpPath(), "gc", held - 2, held + 2));
  }

  // JFR starts before the agent, and ends before it.
  void ExpectTheCollectionsOfJfr() {
    const Events theirs = LoadJfr().OfType("jdk.GarbageCollection");
    const Events ours = recording_.OfType("jdk.GarbageCollection");
    size_t shared = 0;
    for (const Event& own : ours) {
      for (const Event& other : Where(theirs, "gcId", own.fields.at("gcId"))) {
        EXPECT_EQ(own.fields.at("name"), other.fields.at("name")) << own;
        EXPECT_EQ(own.fields.at("cause"), other.fields.at("cause")) << own;
        ++shared;
      }
    }
    EXPECT_GE(shared, 3);
  }

  Recording recording_;
};

class JvmStoppingCollector : public JvmCollector, public WithParamInterface<const char*> {};

TEST_P(JvmStoppingCollector, HasThePausesOfTheLog) {
  Run({std::string("-XX:+Use") + GetParam() + "GC", "-Xmx32m", "-XX:-UsePerfData"}, "churn");
  ExpectWhatTheLogHas();
  const JvmLog log(LogPath());
  for (const Event& collection : recording_.OfType("jdk.GarbageCollection")) {
    if (collection.fields.at("name") == "G1Old") continue;
    EXPECT_THAT(log.pauses.find(collection.fields.at("gcId"))->second,
                HasSubstr('(' + collection.fields.at("cause") + ')'));
  }
  const Events pauses = recording_.OfType("jdk.GCPhasePause");
  EXPECT_NEAR(SumOf(DurationsOf(pauses)), TimeCoveredBy(pauses), SumOf(DurationsOf(pauses)) / 100);
  EXPECT_THAT(recording_.OfType("jdk.GCHeapSummary"), Not(IsEmpty()));
  EXPECT_THAT(recording_.OfType("tailfin.Notice"), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(, JvmStoppingCollector, Values("Serial", "Parallel", "G1"));

TEST_F(JvmCollector, AConcurrentCycleOfG1IsOneCollection) {
  Run({"-XX:+UseG1GC", "-XX:+ExplicitGCInvokesConcurrent"}, "churn");
  ExpectWhatTheLogHas();
  const Events cycles = Where(Where(recording_.OfType("jdk.GarbageCollection"), "name", "G1Old"),
                              "cause", "System.gc()");
  ASSERT_THAT(cycles, SizeIs(1));
  std::set<std::string> names;
  for (const Event& pause :
       Where(recording_.OfType("jdk.GCPhasePause"), "gcId", cycles[0].fields.at("gcId"))) {
    names.insert(pause.fields.at("name"));
  }
  EXPECT_THAT(names, ElementsAre("Pause Cleanup", "Pause Remark"));
}

TEST_F(JvmCollector, CountsTheTimeToReachASafepoint) {
  const Words jfr = JdkVersion() >= 17 ? WithJfr() : Words();
  const Nanos took = std::stoll(Run(Words{"-XX:+UseParallelGC", "-Xbatch"} + jfr, "hold"));
  const Nanos longest = std::ranges::max(JvmLog(LogPath()).safepoints);
  ASSERT_GT(took, 200 * kMillisecond);
  EXPECT_TRUE(Holds(DumpPath(), "max(gc)", longest * 99 / 100, longest * 101 / 100));
  EXPECT_TRUE(Holds(DumpPath(), "p99(gc)", longest * 99 / 100, longest * 101 / 100));
  if (jfr.empty()) return;
  // JFR has the time until the pause, but not the safepoint's end.
  const Nanos reaching =
      std::ranges::max(recording_.OfType("tailfin.GCSafepoint"), {}, &Event::duration)
          .Number("timeToSafepoint");
  EXPECT_TRUE(Holds(JfrPath(), "max(gc)", reaching * 99 / 100, longest * 101 / 100));
}

TEST_F(JvmCollector, CountsTheWaitForACriticalSection) {
  const Nanos took = std::stoll(Run({"-XX:+UseSerialGC", "-Xms128m", "-Xmn8m"}, "pin"));
  const Events stalls = Where(recording_.OfType("tailfin.GCStall"), "kind", "JNI Critical Section");
  ASSERT_THAT(Where(stalls, "threadName", "main"), Not(IsEmpty()));
  EXPECT_LE(std::ranges::max(stalls, {}, &Event::start).duration, took);
  EXPECT_TRUE(Holds(DumpPath(), "max(gc)", took / 2, kHour));
}

TEST_F(JvmCollector, CountsTheStallsOfZgcOnce) {
  if (JdkVersion() < 17) GTEST_SKIP() << "ZGC is experimental";
  const Words generations = JdkVersion() == 21 ? Words{"-XX:+ZGenerational"} : Words();
  Run(Words{"-XX:+UseZGC", "-Xmx48m"} + generations + WithJfr(), "churn");
  const Events stalls = Where(recording_.OfType("tailfin.GCStall"), "kind", "Allocation Stall");
  const JvmLog log(LogPath());
  ASSERT_THAT(log.stalls, Not(IsEmpty()));
  EXPECT_EQ(stalls.size(), log.stalls.size());
  EXPECT_NEAR(SumOf(DurationsOf(stalls)), SumOf(log.stalls), SumOf(log.stalls) / 100);
  EXPECT_THAT(
      Where(stalls, "threadName", "churn-0").size() + Where(stalls, "threadName", "churn-1").size(),
      Gt(0));
  const Nanos longest = std::ranges::max(log.stalls);
  EXPECT_TRUE(Holds(DumpPath(), "max(gc)", longest * 99 / 100, kHour));
  EXPECT_THAT(sandbox_.MustRun({"view", "gc", DumpPath()}), HasSubstr("[allocation stalls]"));
  ExpectWhatTheLogHas(FirstIdAfterStart());
  ExpectTheCollectionsOfJfr();
  const Nanos stalled = TimeCoveredBy(LoadJfr().OfType("jdk.ZAllocationStall"));
  EXPECT_TRUE(Holds(JfrPath(), "gc", stalled - 2, kHour));
}

TEST_F(JvmCollector, CountsThePacingOfShenandoah) {
  if (JdkVersion() < 17) GTEST_SKIP() << "the JVM is too old";
  // These heuristics start a cycle only when the heap is nearly full, so it comes too late.
  Run(Words{"-XX:+UseShenandoahGC", "-Xmx32m", "-XX:+UnlockExperimentalVMOptions",
            "-XX:ShenandoahGCHeuristics=static", "-XX:ShenandoahMinFreeThreshold=15"} +
          WithJfr(),
      "churn");
  EXPECT_THAT(Where(recording_.OfType("tailfin.GCStall"), "kind", "Pacing"), Not(IsEmpty()));
  EXPECT_THAT(recording_.OfType("tailfin.Notice"), IsEmpty());
  ExpectWhatTheLogHas(FirstIdAfterStart());
  ExpectTheCollectionsOfJfr();
}

TEST_F(JvmCollector, LeavesOutTheTimeOfAHeapDump) {
  jvm_ = std::make_unique<Child>(
      Java({"-XX:+UseSerialGC", "-Xlog:gc,safepoint:file=" + LogPath() + ":none"}, "Runtimes"));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  jvm_->Ask("keep 100");
  Attach();
  ASSERT_EQ(
      RunCommand({JdkTool("jcmd"), jvm_->pid_text(), "GC.heap_dump", sandbox_.Path("heap")}).status,
      0);
  const Recording recording = Dump();
  const Event pause = recording.OfType("jdk.GCPhasePause").back();
  const Event safepoint = recording.OfType("tailfin.GCSafepoint").back();
  EXPECT_NEAR(safepoint.start + safepoint.duration - pause.start, pause.duration, kMillisecond);
  EXPECT_GT(JvmLog(LogPath()).safepoints.back(), safepoint.duration + 5 * kMillisecond);
}

TEST_F(JvmCollector, OneConcurrentCycleListsWhatIsAlive) {
  if (JdkVersion() < 17) GTEST_SKIP() << "the JVM is too old";
  for (const char* collector : {"-XX:+UseZGC", "-XX:+UseShenandoahGC"}) {
    jvm_ = std::make_unique<Child>(Java({collector}, "Runtimes"));
    ASSERT_EQ(jvm_->ReadLine(), "ready");
    sandbox_.MustRun({"attach", jvm_->pid_text(), "--alloc", "16k", "--leaks"});
    jvm_->Ask("keep 40");
    WaitUntil(std::string("the objects are listed under ") + collector, [&] {
      Dump();
      return sandbox_.Tailfin({"check", DumpPath(), "--fail-if", "leaks > 36M"}).status == 1;
    });
  }
}

TEST_F(JvmCollector, GoesOnAndSaysSoWhenTheLogIsTurnedOff) {
  sandbox_.MustRun({"daemon", "start"});
  jvm_ = std::make_unique<Child>(
      Java({"-XX:+UseSerialGC", "-agentpath:" + AgentPath()}, "Runtimes"), sandbox_.Environment());
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  jvm_->Ask("keep 0");
  ASSERT_EQ(RunCommand({JdkTool("jcmd"), jvm_->pid_text(), "VM.log", "disable"}).status, 0);
  jvm_->Ask("keep 0");
  WaitUntil("there is a notice", [&] { return !Dump().OfType("tailfin.Notice").empty(); });
  const Recording recording = Dump();
  EXPECT_THAT(Where(recording.OfType("jdk.GarbageCollection"), "cause", "System.gc()"), SizeIs(2));
  EXPECT_THAT(recording.OfType("tailfin.GCSafepoint"), SizeIs(2));
  ExpectQuietEnd();
}

}  // namespace
}  // namespace tailfin::testing
