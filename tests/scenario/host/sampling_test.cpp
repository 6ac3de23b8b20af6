#include <filesystem>
#include <set>

#include "common/process/procfs.hpp"
#include "tests/scenario/host/host_fixture.hpp"

namespace tailfin::testing {
namespace {

constexpr const char* kWallSample = "tailfin.WallSample";

using Sampling = HostTest;

TEST_F(Sampling, WeightsAddUpToUserAndKernelTime) {
  for (const char* interval : {"10ms", "1ms", "100us"}) {
    SCOPED_TRACE(interval);
    const auto [outcome, recording] =
        Record({"--cpu", interval}, {host_, "thread:300", "kernel:300"});
    EXPECT_NEAR(CpuMillis(recording, "Spin"), 300, 50);
    EXPECT_NEAR(CpuMillis(recording, "SpinInKernel"), 300, 50);
    if (interval == std::string("100us")) {
      EXPECT_GT(recording.OfType(kCpuSample).size(), 2000);
    }
  }
}

TEST_F(Sampling, ThreadsShorterThanTheIntervalCountInProportion) {
  const auto [outcome, recording] = Record({"--cpu", "5ms"}, {host_, "short-threads:1000"});
  EXPECT_NEAR(CpuMillis(recording, "Spin"), 1050, 300);
}

TEST_F(Sampling, CountsOnlyWhatFollowsAnAttachAndFindsLaterThreads) {
  Child child({host_});
  child.Ask("spin:200");
  Attach(child);
  child.Ask("spin:200");
  child.Ask("thread:400");
  EXPECT_NEAR(CpuMillis(Dump(child)), 600, 50);
}

TEST_F(Sampling, FindsAThreadThatTakesThePlaceOfAnother) {
  Child child({host_});
  Attach(child);
  for (int thread = 0; thread < 2; ++thread) child.Ask("thread:400");
  EXPECT_NEAR(CpuMillis(Dump(child)), 800, 100);
}

TEST_F(Sampling, AnAttachAfterADetachBeginsFromTheDefaults) {
  Child child({host_});
  Attach(child, {"--cpu", "off", "--wall", "7ms", "--buffer", "1M", "--trigger", "rss > 9G"});
  sandbox_.MustRun({"detach", child.pid_text()});
  Attach(child, {"--lock", "3ms"});
  const std::string list = sandbox_.MustRun({"ls", "--json"});
  for (const char* kept : {"--cpu 10ms --wall auto", "--lock 3ms", "--buffer 1024k"}) {
    EXPECT_THAT(list, HasSubstr(kept));
  }
  EXPECT_THAT(list, ::testing::Not(HasSubstr("rss")));
}

TEST_F(Sampling, CountsPageFaults) {
  Child child({host_});
  Attach(child, {"--counter", "page-faults:10"});
  child.Ask("touch:5000");
  EXPECT_NEAR(Total(Dump(child), "tailfin.CounterSample", "count", "TouchPages"), 5000, 20);
}

TEST_F(Sampling, ReportsThreadsThatCannotHaveTheCounter) {
  Child child({"prlimit", "--nofile=20", host_});
  child.Ask("idlers:30");
  EXPECT_THAT(Attach(child, {"--counter", "page-faults"}).err,
              HasSubstr("cannot count page-faults"));
  EXPECT_THAT(Notices(Dump(child)), HasSubstr("ulimit -n"));
}

TEST_F(Sampling, AThreadThatBlocksSignalsIsSampled) {
  for (const Words& settings : {Words{}, kAgentSamples}) {
    const auto [outcome, recording] = Record(settings, {host_, "blocking-thread:400"});
    EXPECT_EQ(Notices(recording), "");
    EXPECT_NEAR(CpuMillis(recording, "Spin"), 400, 50);
  }
}

TEST_F(Sampling, UsesTimersWherePerfEventsAreDenied) {
  const Outcome outcome = RunCommand(Words{host_, "deny-perf", "deny-ptrace", "--"} +
                                     RunWords({"--cpu", "1ms"}, {host_, "spin:200"}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Recording recording = Recording::Load(file_);
  EXPECT_THAT(Notices(recording), HasSubstr("uses timers"));
  EXPECT_NEAR(CpuMillis(recording, "Spin"), 200, 30);
}

TEST_F(Sampling, AttachNamesTheSettingThatDeniesIt) {
  Child child({host_});
  child.Ask("cpu");
  const Words attach{host_, "deny-perf", "deny-ptrace", "--", tailfin_, "attach", child.pid_text()};
  const Outcome inside = RunCommand(attach, sandbox_.Environment());
  EXPECT_EQ(inside.status, 3);
  EXPECT_THAT(inside.err, HasSubstr("ptrace"));
  const Outcome outside = RunCommand(attach + Words{"--outside"}, sandbox_.Environment());
  EXPECT_EQ(outside.status, 3);
  EXPECT_THAT(outside.err, HasSubstr("perf_event_paranoid"));
  EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), ::testing::Not(HasSubstr("running")));
  EXPECT_EQ(child.Finish().status, 0);
}

TEST_F(Sampling, TheDoctorTellsWhatIsDeniedAndFailsOnlyForWhatIsNeeded) {
  Child child({host_});
  child.Ask("cpu");
  const Words doctor{host_, "deny-perf", "deny-ptrace", "--", tailfin_, "doctor", "--json"};
  const Outcome machine = RunCommand(doctor, sandbox_.Environment());
  EXPECT_EQ(machine.status, 0) << machine;
  EXPECT_THAT(machine.out, HasSubstr(R"("check":"native attach","state":"limited")"));
  EXPECT_THAT(machine.out, HasSubstr("perf_event_paranoid"));
  const Outcome process = RunCommand(doctor + Words{child.pid_text()}, sandbox_.Environment());
  EXPECT_EQ(process.status, 3);
  EXPECT_THAT(process.out, HasSubstr(R"("check":"process","state":"failed")"));
  const Outcome homeless = RunCommand({tailfin_, "doctor"}, {"TAILFIN_HOME=" + host_ + "/home"});
  EXPECT_EQ(homeless.status, 3);
  EXPECT_THAT(homeless.out, HasSubstr("name one in TAILFIN_HOME"));
}

TEST_F(Sampling, RecordsUsageAndHowTheProcessEnded) {
  Child child({host_});
  Attach(child);
  child.Ask("touch:10000");
  WaitUntil("usage shows the memory", [&] {
    const std::vector<Event> usage = Dump(child).OfType("tailfin.ProcessUsage");
    return !usage.empty() && usage.back().Number("resident") > 40'000'000;
  });
  child.WriteLine("exit:7");
  WaitUntil("the end is recorded",
            [&] { return Total(Dump(child), "tailfin.ProcessEnd", "status") == 7; });
}

using Outside = HostTest;

TEST_F(Outside, AStaticProgramIsSampledWithItsLaterThreads) {
  Child child({static_host_});
  EXPECT_THAT(Attach(child, {"--counter", "page-faults:10"}).err,
              HasSubstr("sampled from outside: "));
  const double before = std::stod(child.Ask("cpu"));
  for (const char* command : {"thread:200", "kernel:200", "short-threads:200", "touch:2000"})
    child.Ask(command);
  const double used = (std::stod(child.Ask("cpu")) - before) / 1e6;
  const Recording recording = Dump(child);
  EXPECT_NEAR(CpuMillis(recording), used, used * 0.15);
  EXPECT_GT(CpuMillis(recording, "Spin"), 150);
  EXPECT_GT(CpuMillis(recording, "SpinInKernel") + CpuMillis(recording, "[kernel]"), 150);
  EXPECT_GT(Total(recording, "tailfin.CounterSample", "count", "TouchPages"), 0);
}

TEST_F(Outside, FramePointersLeadBeyondTheCopyOfTheStack) {
  Child child({static_host_});
  Attach(child);
  child.Ask("deep:200");
  EXPECT_GT(CpuMillis(Dump(child), "main"), 150);
}

TEST_F(Outside, LoadsNothingAndStopsAtDetach) {
  Child child({host_});
  Attach(child, {"--outside"});
  child.Ask("spin:200");
  sandbox_.MustRun({"detach", child.pid_text()});
  child.Ask("kernel:100");
  const Recording recording = Dump(child);
  EXPECT_NEAR(CpuMillis(recording, "Spin"), 200, 50);
  EXPECT_EQ(CpuMillis(recording, "SpinInKernel"), 0);
  EXPECT_THAT(ReadWholeFile("/proc/" + child.pid_text() + "/maps").value_or("libtailfin"),
              ::testing::Not(HasSubstr("libtailfin")));
}

TEST_F(Outside, GoesOnUnderTheNextDaemonUnlessItWasDetached) {
  Child sampled({static_host_}), detached({static_host_});
  Attach(sampled, {"--cpu", "5ms"});
  Attach(detached);
  sandbox_.MustRun({"detach", detached.pid_text()});
  sandbox_.MustRun({"daemon", "stop"});
  EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), ::testing::ContainsRegex("running[^}]*cpu 5ms"));
  sampled.Ask("spin:100");
  detached.Ask("spin:100");
  const Recording recording = Dump(sampled);
  EXPECT_GT(CpuMillis(recording, "Spin"), 50);
  EXPECT_EQ(recording.OfType("jdk.DataLoss").at(0).fields.at("cause"), "the daemon ended");
  EXPECT_EQ(CpuMillis(Dump(detached), "Spin"), 0);
}

TEST_F(Outside, AWhileWithNoEventStillGivesARecording) {
  Child child({static_host_});
  Attach(child, {"--cpu", "off", "--duration", "1ms", "-o", file_});
  EXPECT_THAT(sandbox_.MustRun({"summary", file_}), HasSubstr(child.pid_text()));
}

TEST_F(Outside, SaysWhichSettingsNeedTheAgent) {
  Child child({static_host_});
  EXPECT_THAT(Attach(child, {"--leaks"}).err, HasSubstr("record nothing in a process that is"));
}

TEST_F(Outside, SaysThatAThreadPatternFitsNothing) {
  Child child({static_host_});
  EXPECT_THAT(Attach(child, {"--threads", "idler"}).err, HasSubstr("'idler' matches no thread"));
  EXPECT_EQ(sandbox_.Tailfin({"set", child.pid_text(), "--threads", "host*"}).err, "");
}

TEST_F(Outside, RunSamplesStaticProgramsOrNamesThem) {
  const auto [outcome, recording] =
      Record({}, {"sh", "-c", "$0 spin:500; for i in 1 2 3 4 5; do $0 cpu; done", static_host_});
  EXPECT_GT(CpuMillis(recording, "Spin"), 250) << outcome;
  // A daemon that samples the kernel follows the tree, and misses no program however short.
  std::set<uint32_t> recorded;
  for (const model::Chunk& chunk : recording.chunks) {
    if (chunk.process.name == "host_static") recorded.insert(chunk.process.pid);
  }
  if (recorded.size() == 6) {
    EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("not recorded")));
  } else {
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex("not recorded.*host_static \\("));
  }
}

using Waiting = HostTest;

TEST_F(Waiting, NoWaitIsCutShort) {
  const auto [outcome, recording] =
      Record({"--cpu", "100us", "--wall", "1ms"}, {host_, "wait:150"});
  EXPECT_EQ(outcome.out, "0\n") << outcome;
  EXPECT_GT(Total(recording, kWallSample, "wallTime", "WaitInTurns"), 300e6);
  std::set<uint64_t> threads;
  for (const Event& event : recording.events) {
    if (event.HasFrame("WaitInTurns")) threads.insert(event.thread_trace_id);
  }
  EXPECT_EQ(threads.size(), 1);
}

TEST_F(Waiting, IdleThreadsHaveTheirWholeTimeInFewSamples) {
  Child child({host_});
  child.Ask("idlers:200");
  const model::Nanos earliest = model::Now();
  Attach(child, {"--wall", "5ms"});
  const model::Nanos latest = model::Now();
  child.Ask("wait:100");
  const model::Nanos waited = model::Now() - latest;
  sandbox_.MustRun({"detach", child.pid_text()});
  Recording recording;
  WaitUntil("the samples are there", [&] {
    recording = Dump(child);
    return Total(recording, kWallSample, "wallTime", "Idle") >= 200.0 * waited;
  });
  const model::Nanos passed = model::Now() - earliest;
  EXPECT_LE(Total(recording, kWallSample, "wallTime", "Idle"), 200.0 * passed);
  std::erase_if(recording.events, [](const Event& event) { return !event.HasFrame("Idle"); });
  EXPECT_LE(recording.events.size(), 200 * (3 + passed / model::kSecond));
  EXPECT_EQ(recording.events.at(0).thread, "idler");
  EXPECT_EQ(recording.events.at(0).fields.at("state"), "STATE_SLEEPING");
}

}  // namespace
}  // namespace tailfin::testing
