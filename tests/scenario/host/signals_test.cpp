#include <csignal>
#include <filesystem>

#include "common/process/procfs.hpp"
#include "tests/scenario/host/host_fixture.hpp"

namespace tailfin::testing {
namespace {

constexpr const char* kFatal = "tailfin.FatalSignal";

std::string With(const char* word, int signal) { return word + (':' + std::to_string(signal)); }

void ExpectFault(const Recording& recording, const std::string& name, const std::string& frame) {
  const std::vector<Event> faults = recording.OfType(kFatal);
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].fields.at("name"), name);
  EXPECT_EQ(faults[0].thread, "host");
  EXPECT_TRUE(faults[0].HasFrame(frame)) << faults[0];
}

using Signals = HostTest;

TEST_F(Signals, AHandlerSetAfterOursGetsOnlyItsOwn) {
  const auto [outcome, recording] = Record(
      kAgentSamples + Words{"--cpu", "1ms"},
      {host_, "spin:20", With("handle", SIGPROF), With("handle", SIGURG), With("raise", SIGURG),
       "spin:300", With("raise", SIGURG), With("raise", SIGPROF), "signals"});
  EXPECT_EQ(LastNumber(outcome.out), 3);
  EXPECT_GT(CpuMillis(recording, "Spin"), 250);
}

TEST_F(Signals, AHandlerSetBeforeOrAfterAnAttachGetsOnlyItsOwn) {
  Child child({host_});
  child.Ask(With("handle", SIGURG));
  Attach(child, kAgentSamples);
  child.Ask(With("handle", SIGWINCH));
  for (const std::string& command : Words{"spin:200", With("raise", SIGURG)}) child.Ask(command);
  EXPECT_EQ(child.Ask("signals"), "1");
  EXPECT_GT(CpuMillis(Dump(child), "Spin"), 150);
}

TEST_F(Signals, SamplesOverrunNeitherASmallCoroutineNorASmallSignalStack) {
  // The first spin binds the library calls, which takes a lot of stack itself.
  const auto [outcome, recording] =
      Record(kAgentSamples + Words{"--cpu", "1ms"},
             {host_, "spin:1", "coroutine:1024", "signal-stack:1024", "spin:100"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(CpuMillis(recording, "Spin"), 70);
}

TEST_F(Signals, APreloadedHostFindsNoHandler) {
  EXPECT_EQ(Record({}, {host_, "count-handlers"}).outcome.out, "0\n");
}

TEST_F(Signals, NoHookStaysAfterDetach) {
  Child child({host_});
  const auto catches_faults = [&] {
    return (std::stoull(ProcessStatus::Read(child.pid()).Field("SigCgt"), nullptr, 16) >>
                (SIGSEGV - 1) &
            1) != 0;
  };
  Attach(child, kAgentSamples);
  EXPECT_TRUE(catches_faults());
  EXPECT_EQ(child.Ask("count-handlers"), "0");
  EXPECT_EQ(child.Ask("timers"), "1");
  sandbox_.MustRun({"detach", child.pid_text()});
  EXPECT_FALSE(catches_faults());
  EXPECT_EQ(child.Ask("timers"), "0");
}

using Faults = HostTest;

TEST_F(Faults, LeaveTheirStackAndEndAsTheyWould) {
  const std::tuple<Words, const char*, const char*> cases[] = {
      {{"crash"}, "SIGSEGV", "Crash"},
      {{"limit-vfork-child", "crash"}, "SIGSEGV", "Crash"},
      {{"abort"}, "SIGABRT", "ObeyFaultCommand*"},
      {{"overflow"}, "SIGSEGV", "Overflow"},
      {{"overflow-thread"}, "SIGSEGV", "Overflow"},
      {{"handle-reraise", "crash"}, "SIGSEGV", "Crash"},
      {{"handle-exit", "crash"}, "SIGSEGV", "Crash"},
      {{"handle-exit", "handle-chain", "crash"}, "SIGSEGV", "Crash"}};
  for (const auto& [commands, name, frame] : cases) {
    SCOPED_TRACE(commands[0]);
    const Words command = Words{"prlimit", "--core=0", host_} + commands;
    const Outcome alone = RunCommand(command);
    const auto [outcome, recording] = Record({}, command);
    EXPECT_EQ(outcome.status, alone.status);
    EXPECT_EQ(outcome.out, alone.out);
    ExpectFault(recording, name, frame);
  }
}

TEST_F(Faults, OfAProgramThatBeginsAndEndsWhileTheDaemonIsHeldUpAreRecorded) {
  sandbox_.MustRun({"daemon", "start"});
  const std::string status = sandbox_.MustRun({"daemon", "status", "--json"});
  const pid_t daemon = std::stoi(status.substr(status.find("\"pid\":") + 6));
  Child run(
      {tailfin_, "run", "--", "sh", "-c", "ulimit -c 0; echo $$; read x; exec $0 crash", host_},
      sandbox_.Environment());
  const std::string pid = run.ReadLine();
  sandbox_.MustRun({"dump", pid, "-o", file_});  // So the shell has its stream.
  kill(daemon, SIGSTOP);
  run.WriteLine("");
  WaitUntil("it has crashed", [&] {
    const auto stat = ProcessStat::Read(std::stoi(pid));
    return !stat || stat->state() == 'Z';
  });
  kill(daemon, SIGCONT);
  EXPECT_EQ(run.Finish().status, 128 + SIGSEGV);
  sandbox_.MustRun({"dump", pid, "-o", file_});
  ExpectFault(Recording::Load(file_), "SIGSEGV", "Crash");
}

TEST_F(Faults, AreRecordedAfterAnAttachWithTheHandlerBeforeOrAfter) {
  for (const bool is_before : {true, false}) {
    Child child({"prlimit", "--core=0", host_});
    if (is_before) child.Ask("handle-reraise");
    Attach(child);
    if (!is_before) child.Ask("handle-chain");
    EXPECT_EQ(child.Ask("crash"), "handled");
    EXPECT_EQ(child.Finish().status, 128 + SIGSEGV);
    const Recording recording = Dump(child);
    ExpectFault(recording, "SIGSEGV", "Crash");
    EXPECT_EQ(Total(recording, kFatal, "address"), 0x1234);
  }
}

TEST_F(Faults, AnOverflowIsRecordedAfterAnAttach) {
  Child child({"prlimit", "--core=0", host_});
  Attach(child);
  child.Ask("spin:100");
  child.WriteLine("overflow");
  EXPECT_EQ(child.Finish().status, 128 + SIGSEGV);
  ExpectFault(Dump(child), "SIGSEGV", "Overflow");
}

TEST_F(Faults, StillDumpCore) {
  const Words crash{"sh", "-c", "cd $1; ulimit -c unlimited && $0 crash", host_, sandbox_.Path("")};
  const std::string pattern = ReadWholeFile("/proc/sys/kernel/core_pattern").value_or("|");
  if (pattern.starts_with('|') || pattern.starts_with('/') ||
      RunCommand(crash).err.find("core dumped") == std::string::npos) {
    GTEST_SKIP() << "this machine puts no core dump in the working folder";
  }
  EXPECT_THAT(Record({}, crash).outcome.err, HasSubstr("core dumped"));
}

TEST_F(Faults, ThatTheHostSurvivesAreNotFatal) {
  for (const char* command : {"mend-faults", "jump-from-faults"}) {
    const auto [outcome, recording] = Record({}, {host_, command, "exit:5"});
    EXPECT_EQ(outcome.status, 5) << outcome;
    EXPECT_THAT(recording.OfType(kFatal), ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace tailfin::testing
