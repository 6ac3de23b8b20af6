// Windows, and what the recording verbs say when they cannot do as asked.
#include <filesystem>

#include "format/wire/link.hpp"
#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using Commands = Recorder;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(Commands, AWindowIsExactToTheNanosecond) {
  StartDaemon();
  const auto emitter = StartEmitter();
  for (int tick = 0; tick < 5; ++tick) emitter->Ask("ticks 1");
  const std::vector<Event> all = Dump({emitter->pid_text()}).OfType("app.Tick");
  const auto between = [&](model::Nanos from, model::Nanos to) {
    return DumpNumbers(
               {emitter->pid_text(), "--from", std::to_string(from), "--to", std::to_string(to)})
        .by_thread["emitter"];
  };
  EXPECT_THAT(between(all.at(1).start, all.at(3).start), ElementsAre(1, 2, 3));
  EXPECT_THAT(between(all.at(1).start + 1, all.at(3).start - 1), ElementsAre(2));
}

TEST_F(Commands, LastCountsBackFromTheEndOfAProcessThatHasEnded) {
  StartDaemon();
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 1");
  emitter->Kill();
  const Recording whole = Dump({emitter->pid_text()});
  const Event end = whole.OfType("tailfin.ProcessEnd").at(0);
  const model::Nanos last = end.start - whole.OfType("app.Tick").at(0).start + model::kMillisecond;
  WaitUntil("the window would have passed", [&] { return model::Now() > end.start + last; });
  EXPECT_EQ(DumpNumbers({emitter->pid_text(), "--last", std::to_string(last) + "ns"}).count, 1);
}

TEST_F(Commands, AFailureGivesItsCauseAndStatusAndLeavesFilesAlone) {
  StartDaemon();
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 1");
  const std::string pid = emitter->pid_text();
  const std::string nobody = "4194304";  // Above every pid.
  const std::string out = Path("out/old.tfin");
  std::filesystem::create_directory(Path("out"));
  ReplaceFile(out, "old");
  const std::tuple<Words, int, const char*> cases[] = {
      {{"attach", nobody, "-o", out}, 3, "there is no process"},
      {{"attach", "java"}, 2, "give one process id"},
      {{"attach", pid, "--cpu", "10"}, 2, "give a number and a unit"},
      {{"dump", nobody, "-o", out}, 3, "has not been recorded"},
      {{"dump", "-o", out}, 2, "a snapshot or --all"},
      {{"dump", pid, "--to", "2001-01-01", "-o", out}, 3, "the window holds no event; choose"},
      {{"dump", pid, "--last", "1m", "--to", "now", "-o", out}, 2, "either --last"},
      {{"dump", pid, "-o", Path("no/folder.tfin")}, 3, "check the path"},
      {{"dump", pid, "-o", Path("out/a.txt")}, 2, ".tfin"},
      {{"set", pid}, 2, "no setting"},
      {{"set", pid, "--buffer", "1M"}, 3, "--buffer is fixed"},
      {{"set", nobody, "--cpu", "off"}, 3, "is not being recorded"},
      {{"detach", nobody}, 3, "is not being recorded"},
      {{"daemon", "start", "--budget", "1k"}, 2, "at least 256k"},
      {{"run", "-o", out, "--", Path("missing")}, 127, "cannot run"},
      {{"run", "-o", out, "--", out}, 126, "cannot run"}};
  for (const auto& [arguments, status, cause] : cases) {
    const Outcome outcome = Tailfin(arguments);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(ReadWholeFile(out), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(Path("out")), {}), 1);
}

TEST_F(Commands, AnAttachForAWhileLeavesARecordingAsItFoundIt) {
  StartDaemon();
  const auto emitter = StartEmitter("--events app.Tick --trigger 'rss > 50G'");
  const auto settings = [&] {
    const std::string list = MustRun({"ls", "--json"});
    return list.substr(list.find("settings"));
  };
  const std::string before = settings();
  MustRun({"attach", emitter->pid_text(), "--duration", "10ms", "--events", "!*", "--wall", "1ms",
           "--trigger", "rss > 60G"});
  EXPECT_EQ(settings(), before);
  EXPECT_EQ(emitter->Ask("ticks 1"), "1");
}

TEST_F(Commands, AStoppedDaemonIsNamedAndNotWaitedFor) {
  StartDaemon();
  daemon_->Stop();
  const Outcome outcome = Tailfin({"ls"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("kill -CONT " + daemon_->pid_text()));
}

TEST_F(Commands, ADaemonRestoresItsLockAndSocketsAfterACleaner) {
  StartDaemon();
  const auto earlier = StartEmitter();
  EXPECT_EQ(earlier->Ask("ticks 1"), "1");
  for (const char* name : {"daemon.lock", wire::kAgentSocket, wire::kControlSocket}) {
    ASSERT_TRUE(std::filesystem::remove(Path("home/") + name));
  }
  WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  EXPECT_THAT(RunCommand({BuildPath("bin/tailfind")}, Environment()).err, HasSubstr("already"));
  const auto later = StartEmitter();
  WaitUntil("it records", [&] { return later->Ask("ticks 1") == "1"; });
  EXPECT_EQ(earlier->Ask("ticks 1"), "1");
  EXPECT_EQ(DumpNumbers({earlier->pid_text()}).count, 2);
}

TEST_F(Commands, ADaemonEndsWhenItsFolderIsDeleted) {
  StartDaemon();
  std::filesystem::remove_all(Path("home"));
  EXPECT_EQ(std::exchange(daemon_, nullptr)->Finish().status, 0);
}

TEST_F(Commands, RunGivesItsCommandsStatusAfterTheDaemonWasRestarted) {
  StartDaemon();
  Child run({BuildPath("bin/tailfin"), "run", "--", BuildPath("programs/emitter")}, Environment());
  run.Ask("ticks 1");
  KillDaemon();
  StartDaemon();
  const Outcome outcome = run.Finish();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("recorded process"));
}

TEST_F(Commands, DoctorSaysThatTheDiskCountsAsFull) {
  StartDaemon({"--min-free", "1000T"});
  const Outcome doctor = Tailfin({"doctor"});
  EXPECT_NE(doctor.status, 0);
  EXPECT_THAT(doctor.out, HasSubstr("counts as full"));
}

TEST_F(Commands, AHomeTooLongForASocketAddressWorks) {
  const Words home = {"TAILFIN_HOME=" + Path(std::string(120, 'h') + "/it's, a=b")};
  const Words tailfin = {BuildPath("bin/tailfin")};
  const Outcome run = RunCommand(tailfin + Words{"run", "--", BuildPath("programs/c_emitter")},
                                 home + Words{"ASAN_OPTIONS=verify_asan_link_order=0"});
  EXPECT_EQ(run.status, 0) << run;
  EXPECT_THAT(RunCommand(tailfin + Words{"ls"}, home).out, HasSubstr("c_emitter"));
  EXPECT_EQ(RunCommand(tailfin + Words{"daemon", "stop"}, home).status, 0);
}

}  // namespace
}  // namespace tailfin::testing
