// The kernel's count of CPU time is in every recording, and the samples add up to it.
#include <fmt/format.h>

#include <random>
#include <set>
#include <sstream>

#include "tests/scenario/outside/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

double SumOfCounts(const Recording& recording, const std::string& field) {
  int64_t total = 0;
  for (const Event& count : recording.OfType("tailfin.CpuCount")) total += count.Number(field);
  return static_cast<double>(total) / 1e6;
}

// To the nanosecond, in each process.
void ExpectSamplesToAddUp(const Recording& recording) {
  std::map<uint32_t, int64_t> counted, sampled;
  for (const Event& count : recording.OfType("tailfin.CpuCount"))
    counted[count.pid] += count.Number("cpuTime") - count.Number("excluded");
  for (const Event& sample : recording.OfType("jdk.ExecutionSample"))
    sampled[sample.pid] += sample.Number("cpuTime");
  std::erase_if(counted, [](const auto& entry) { return entry.second == 0; });
  EXPECT_EQ(sampled, counted);
}

std::vector<double> NumbersIn(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<double>(words), {}};
}

class Audited : public Observed {
 protected:
  // The command is held to the limits of the daemon, since `run -o` and `attach` test their own.
  Outcome TailfinConfined(const Words& arguments) {
    const Words filter =
        GetParam() == Privilege::kNoPerf ? Words{static_spender_, "--deny-perf"} : Words{};
    return RunCommand(Confined(filter + Words{BuildPath("bin/tailfin")} + arguments),
                      Environment());
  }

  Recording Record(const Words& options, const Words& command) {
    last_run_ = TailfinConfined(Words{"run", "-o", file_} + options + Words{"--"} + command);
    EXPECT_EQ(last_run_.status, 0) << last_run_;
    return Recording::Load(file_);
  }

  const std::string shapes_ = BuildPath("programs/shapes");
  const std::string file_ = Path("out.tfin");
};
INSTANTIATE_TEST_SUITE_P(, Audited,
                         ::testing::Values(Privilege::kKernel, Privilege::kUser,
                                           Privilege::kNoPerf),
                         NameOfPrivilege);

// A command for each shape, in any order. Each takes 150 to 300 ms, in pieces of a random length.
Words MakeProgram(unsigned seed) {
  struct Shape {
    const char* name;
    int shortest, longest;  // In microseconds.
  };
  std::vector<Shape> shapes{{"Short", 1500, 5000},    {"Pooled", 200, 8000},
                            {"Blocked", 5000, 60000}, {"Bursty", 500, 12000},
                            {"Kernel", 5000, 80000},  {"Forks", 4000, 40000}};
  std::mt19937 random(seed);
  std::ranges::shuffle(shapes, random);
  Words commands;
  for (const auto& [name, shortest, longest] : shapes) {
    const double ratio = static_cast<double>(longest) / shortest;
    const auto piece =
        static_cast<int>(shortest * std::pow(ratio, std::uniform_real_distribution()(random)));
    const int total = std::uniform_int_distribution(150'000, 300'000)(random);
    commands.push_back(fmt::format("{} {} {}", name, total / piece + 1, piece));
  }
  return commands;
}

class RandomPrograms : public Audited {
 protected:
  // `counts` has the count of getrusage before the first command, and after each.
  static void Check(const Words& commands, const std::vector<double>& counts,
                    const Recording& recording) {
    ASSERT_EQ(counts.size(), commands.size() + 1);
    const double used = counts.back() - counts.front();
    EXPECT_NEAR(SampledMillis(recording), used, 0.03 * used);
    EXPECT_NEAR(SumOfCounts(recording, "cpuTime"), used, 0.03 * used);
    ExpectSamplesToAddUp(recording);

    // A stack is true if it has a function of the shape that its thread is named after.
    std::map<std::string, double> by_shape;
    double under_true_stacks = 0;
    for (const Event& sample : recording.OfType("jdk.ExecutionSample")) {
      if (!sample.HasFrame("Work" + sample.thread) && !sample.HasFrame("Run" + sample.thread))
        continue;
      const double millis = static_cast<double>(sample.Number("cpuTime")) / 1e6;
      by_shape[sample.thread] += millis;
      under_true_stacks += millis;
    }
    const bool samples_kernel = GetParam() == Privilege::kKernel;
    if (samples_kernel) {
      EXPECT_GE(under_true_stacks, 0.95 * used);
    }
    // No shape gets the time of another, beyond the one sample that may straddle each of its ends.
    for (size_t index = 0; index < commands.size(); ++index) {
      const std::string shape = commands[index].substr(0, commands[index].find(' '));
      const double truth = counts[index + 1] - counts[index];
      EXPECT_LE(by_shape[shape], 1.25 * truth + 60) << shape;
      EXPECT_GE(by_shape[shape], samples_kernel ? 0.75 * truth - 60 : 0) << shape;
    }
  }

  // Each way of recording and sampling gets other programs.
  static std::vector<unsigned> Seeds(unsigned way) {
    std::vector<unsigned> seeds(Scale("TAILFIN_TEST_PROGRAMS", 1));
    std::iota(seeds.begin(), seeds.end(), 1000 * (2 * static_cast<unsigned>(GetParam()) + way));
    return seeds;
  }

  // Of the processes that have not been in an earlier dump.
  Recording DumpNew() {
    Recording recording = Dump({"--all"});
    std::erase_if(recording.events, [&](const Event& event) { return seen_.contains(event.pid); });
    for (const Event& event : recording.events) seen_.insert(event.pid);
    return recording;
  }

 private:
  std::set<uint32_t> seen_;
};
INSTANTIATE_TEST_SUITE_P(, RandomPrograms,
                         ::testing::Values(Privilege::kKernel, Privilege::kUser,
                                           Privilege::kNoPerf),
                         NameOfPrivilege);

TEST_P(RandomPrograms, AddUpUnderRun) {
  for (const unsigned seed : Seeds(0)) {
    const Words commands = MakeProgram(seed);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, fmt::join(commands, ", ")));
    const Outcome outcome = TailfinConfined(Words{"run", "--", shapes_} + commands);
    ASSERT_EQ(outcome.status, 0) << outcome;
    Check(commands, NumbersIn("0 " + outcome.out), DumpNew());
  }
}

TEST_P(RandomPrograms, AddUpUnderAttach) {
  for (const unsigned seed : Seeds(1)) {
    const Words commands = MakeProgram(seed);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, fmt::join(commands, ", ")));
    Child child(Confined({shapes_}));
    // What comes before the attach must not count. In half of the programs it leaves threads.
    std::string counts = child.Ask(seed % 2 == 0 ? "Pooled 8 10000" : "Plain 1 80000");
    const Outcome attach = TailfinConfined({"attach", child.pid_text()});
    ASSERT_EQ(attach.status, 0) << attach;
    for (const std::string& command : commands) counts += ' ' + child.Ask(command);
    ASSERT_EQ(child.Finish().status, 0);
    Check(commands, NumbersIn(counts), DumpNew());
  }
}

TEST_P(Audited, ThreadsThatAreBornWithSignalsBlockedHaveTheirHalf) {
  const Recording recording = Record({}, {shapes_, "Blocked 10 40000", "Plain 10 40000"});
  const double used = NumbersIn(last_run_.out).back();
  EXPECT_NEAR(SampledMillis(recording), used, 0.01 * used);
  EXPECT_THAT(SampledMillis(recording, "WorkBlocked"), IsAbout(400));
  EXPECT_THAT(SampledMillis(recording, "RunPlain"), IsAbout(400));
  EXPECT_EQ(Tailfin({"check", file_, "--fail-if", "cpu > 600ms"}).status, 1);
}

TEST_P(Audited, AProgramUnderThreadSanitizerHasItsTime) {
  const Recording recording =
      Record({}, {"setarch", "-R", BuildPath("programs/shapes_tsan"), "Plain 1 500000"});
  const double used = NumbersIn(last_run_.out).back();
  // The sanitizer's work at the exit comes after the program's last answer.
  EXPECT_GE(SampledMillis(recording), used - 1);
  EXPECT_THAT(SampledMillis(recording), IsAbout(used));
  ExpectSamplesToAddUp(recording);
  if (GetParam() == Privilege::kNoPerf) {
    EXPECT_THAT(MustRun({"summary", file_}), ContainsRegex("Coverage is low.*perf_event_open"));
  } else {
    EXPECT_GT(SampledMillis(recording, "RunPlain"), 250);
  }
}

TEST_P(Audited, AProcessOfTwoMillisecondsHasItsCount) {
  for (const std::string& program : {shapes_, BuildPath("programs/shapes_static")}) {
    const Recording recording = Record({}, {program, "Plain 1 2000"});
    const double used = NumbersIn(last_run_.out).back();
    EXPECT_GE(SampledMillis(recording), used) << program;
    EXPECT_LE(SampledMillis(recording), used + 3) << program;
    ExpectSamplesToAddUp(recording);
  }
}

TEST_P(Audited, ShortProgramsWithoutAnAgentAreInTheTotal) {
  // The shell execs the last program, which then counts the shell's children as its own.
  const Recording recording =
      Record({}, {"sh", "-c", R"(for i in $(seq 40); do "$0" 'Plain 1 3000'; done; exec "$0" end)",
                  BuildPath("programs/shapes_static")});
  EXPECT_NEAR(SampledMillis(recording), NumbersIn(last_run_.out).back(), 11);
  ExpectSamplesToAddUp(recording);
  EXPECT_THAT(MustRun({"summary", file_}), HasSubstr("Coverage is low"));
}

TEST_P(Audited, EachProgramOfAProcessHasItsOwnTime) {
  const Recording recording = Run({}, {"sh", "-c", R"(exec "$0" 'spend 200' "exec $0" <<E
spend 200
E)",
                                       spender_});
  EXPECT_NEAR(SampledMillis(recording), counted_, 15);
  EXPECT_THAT(SampledMillis(recording, "Spend"), IsAbout(400));
  ExpectSamplesToAddUp(recording);
}

TEST_P(Audited, ADumpOfALivingProcessAddsUpAtEachLevel) {
  Start({}, shapes_);
  double used = Spend("Blocked 5 30000");
  Recording recording = Dump({pid_});
  EXPECT_NEAR(SampledMillis(recording), used, 2);
  MustRun({"set", pid_, "--alloc", "1m"});
  ASSERT_EQ(Listed("level"), "full");
  used = Spend("Short 50 2000");
  recording = Dump({pid_});
  EXPECT_NEAR(SampledMillis(recording), used, 5);
  EXPECT_NEAR(SampledMillis(recording), SumOfCounts(recording, "cpuTime"), 1);
}

TEST_P(Audited, TheTimeWithoutADaemonIsCounted) {
  Start({}, shapes_);
  Spend("Plain 1 100000");
  Dump({pid_});
  KillDaemon();
  Spend("Plain 1 200000");
  StartDaemon();
  const double used = Spend("Plain 1 100000");
  std::exchange(run_, nullptr)->Finish();
  const Recording recording = Dump({pid_});
  EXPECT_NEAR(SampledMillis(recording), used, 0.03 * used);
  ExpectSamplesToAddUp(recording);
  if (GetParam() == Privilege::kKernel) {
    EXPECT_THAT(SampledMillis(recording, "[not sampled]"), IsAbout(200));
    EXPECT_THAT(MustRun({"summary", Path("dump.tfin")}), HasSubstr("while no daemon ran"));
  }
}

TEST_P(Audited, WhatTheSettingsLeaveOutIsNoLackOfCoverage) {
  const Recording recording =
      Record({"--threads", "Plain"}, {shapes_, "Plain 1 200000", "Blocked 2 100000"});
  EXPECT_THAT(SampledMillis(recording), IsAbout(200));
  EXPECT_THAT(SumOfCounts(recording, "excluded"), IsAbout(200));
  ExpectSamplesToAddUp(recording);
  EXPECT_THAT(MustRun({"summary", file_}), Not(HasSubstr("is low")));

  EXPECT_EQ(SampledMillis(Record({"--cpu", "off"}, {shapes_, "Plain 1 20000"})), 0);
  EXPECT_THAT(MustRun({"summary", "--json", file_}), HasSubstr(R"("cpu":null)"));
}

TEST_P(Audited, TheSummaryShowsTheCoverage) {
  Record({}, {shapes_, "Plain 1 300000"});
  EXPECT_THAT(MustRun({"summary", file_}),
              ContainsRegex("Coverage +(9[0-9.]+|100)% of 3[0-9.]+ ms.*\n.*Process .* shapes"));
  EXPECT_THAT(
      MustRun({"summary", "--json", file_}),
      ContainsRegex(R"("name":"shapes"[^}]*"cpu":\{"time":3[0-9]{8},"counted":3[0-9]{8},)"));
}

using AgentThreads = Audited;
INSTANTIATE_TEST_SUITE_P(, AgentThreads, ::testing::Values(Privilege::kUser), NameOfPrivilege);

TEST_P(AgentThreads, AppearNowhere) {
  Start({"--alloc", "1m", "--wall", "10ms"});
  ASSERT_EQ(Listed("level"), "full");
  Recording recording;
  WaitUntil("its usage is recorded",
            [&] { return !(recording = Dump({pid_})).OfType("tailfin.ProcessUsage").empty(); });
  EXPECT_EQ(recording.OfType("tailfin.ProcessUsage").back().Number("threads"), 1);
  std::set<std::string> threads;
  for (const Event& event : recording.events) threads.insert(event.thread);
  EXPECT_EQ(threads, (std::set<std::string>{"", "spender"}));
}

}  // namespace
}  // namespace tailfin::testing
