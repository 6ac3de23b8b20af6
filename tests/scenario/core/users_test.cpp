// The host-wide daemon, with users who mean well and users who do not.
#include <sys/stat.h>

#include <filesystem>

#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr uid_t kFirst = 61001, kSecond = 61002;

class Users : public Recorder {
 protected:
  // The build may lie in a folder that only root can enter.
  void SetUp() override {
    if (geteuid() != 0 || RunCommand(As(kFirst) + Words{"true"}).status != 0) {
      GTEST_SKIP() << "only root can act as other users";
    }
    chmod(Path("").c_str(), 01777);
    for (const fs::path file :
         {"bin/tailfin", "bin/tailfind", "programs/emitter", "programs/rogue"}) {
      fs::create_directories(Path(file.parent_path()));
      fs::copy_file(BuildPath(file), Path(file));
    }
    fs::create_directory(Path("lib"));
    for (const auto& entry : fs::directory_iterator(BuildPath("lib"))) {
      if (entry.path().filename().string().starts_with("libtailfin.so"))
        fs::copy(entry, Path("lib"));
    }
    RunCommand({"chmod", "-R", "a+rX", Path("")});
  }

  Words As(uid_t user) const {
    const std::string id = std::to_string(user);
    return {"setpriv",
            "--reuid",
            id,
            "--regid",
            id,
            "--clear-groups",
            "--pdeathsig",
            "KILL",
            "env",
            "LD_LIBRARY_PATH=" + Path("lib"),
            "TAILFIN_HOME=" + Path("home"),
            "TAILFIN_SETTINGS=--cpu off --on-full wait"};
  }

  Outcome TailfinAs(uid_t user, const Words& arguments) const {
    return RunCommand(As(user) + Words{Path("bin/tailfin")} + arguments);
  }

  std::unique_ptr<Child> Start(uid_t user, const std::string& program) const {
    return std::make_unique<Child>(As(user) + Words{Path("programs/" + program)});
  }

  std::unique_ptr<Child> StartTicking(uid_t user, const std::string& ticks) const {
    auto emitter = Start(user, "emitter");
    EXPECT_EQ(emitter->Ask("ticks " + ticks), ticks);
    return emitter;
  }

  // Null if the machine does not let a test choose a pid.
  std::unique_ptr<Child> StartEmitterWithPid(uid_t user, const std::string& pid) const {
    auto parent = std::make_unique<Child>(Words{Path("programs/rogue"), pid} + As(user) +
                                          Words{Path("programs/emitter")});
    return parent->ReadLine() == "started" ? std::move(parent) : nullptr;
  }

  size_t TicksSeenBy(uid_t user, const std::string& what) const {
    const std::string path = Path(std::to_string(user) + ".tfin");
    const Outcome dump = TailfinAs(user, {"dump", what, "-o", path});
    EXPECT_EQ(dump.status, 0) << dump;
    return Recording::Load(path).OfType("app.Tick").size();
  }

  std::string LogAtTheEnd() {
    daemon_->Signal(SIGTERM);
    const Outcome outcome = std::exchange(daemon_, nullptr)->Finish();
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.err;
  }
};

TEST_F(Users, EachSeesDumpsAndChangesOnlyTheirOwnAlsoAfterARestart) {
  StartDaemon({"--system"});
  const auto first = StartTicking(kFirst, "10");
  const auto second = StartTicking(kSecond, "20");
  const std::string theirs = second->pid_text();
  ASSERT_EQ(TailfinAs(kSecond, {"trigger", theirs, "event app.Tick", "--after", "0s"}).status, 0);
  second->Ask("ticks 1");
  WaitUntil("a snapshot", [&] { return MustRun({"ls"}).find("s1") != std::string::npos; });
  KillDaemon();
  StartDaemon({"--system"});

  const std::string list = TailfinAs(kFirst, {"ls", "--json"}).out;
  EXPECT_THAT(list, HasSubstr(R"("pid":)" + first->pid_text()));
  EXPECT_THAT(list, Not(HasSubstr(R"("pid":)" + theirs)));
  EXPECT_THAT(TailfinAs(kFirst, {"daemon", "status", "--json"}).out,
              HasSubstr(R"("processes":1,)"));
  for (const Words& command : std::vector<Words>{{"dump", theirs, "-o", Path("no.tfin")},
                                                 {"dump", "s1", "-o", Path("no.tfin")},
                                                 {"rm", "s1"},
                                                 {"watch", theirs},
                                                 {"set", theirs, "--events", "!*"},
                                                 {"trigger", theirs, "cpu > 1%"},
                                                 {"detach", theirs},
                                                 {"attach", theirs, "--outside"},
                                                 {"attach", daemon_->pid_text(), "--outside"},
                                                 {"daemon", "start", "--budget", "1M"},
                                                 {"daemon", "stop"}}) {
    const Outcome outcome = TailfinAs(kFirst, command);
    EXPECT_EQ(outcome.status, 3) << command[0] << outcome;
  }
  EXPECT_EQ(second->Ask("ticks 4"), "4");
  EXPECT_EQ(TicksSeenBy(kFirst, "--all"), 10);
  EXPECT_EQ(TicksSeenBy(kSecond, theirs), 25);
  EXPECT_GE(TicksSeenBy(kSecond, "s1"), 1);
  EXPECT_EQ(TicksSeenBy(0, "--all"), 35);
  EXPECT_EQ(TailfinAs(kSecond, {"rm", "s1"}).status, 0);
  EXPECT_EQ(TailfinAs(kSecond, {"detach", theirs}).status, 0);
}

TEST_F(Users, FilesArePrivateAndOnlyTheOwnerIsLentAChunk) {
  StartDaemon({"--system"});
  const auto emitter = StartTicking(kFirst, "1");
  ASSERT_EQ(TicksSeenBy(kFirst, "--all"), 1);
  for (const auto& entry : fs::recursive_directory_iterator(Path("home"))) {
    const fs::perms shared = entry.status().permissions() & ~fs::perms::owner_all;
    const bool has_only_a_socket = entry.path() == Path("home/agents");
    EXPECT_TRUE(entry.is_socket() || has_only_a_socket || shared == fs::perms::none)
        << entry.path();
  }
  const fs::path chunk = ChunkFiles().at(0);
  const auto owner = Start(kFirst, "rogue");
  EXPECT_EQ(owner->Ask("open " + chunk.string()), "1");
  EXPECT_EQ(Start(kSecond, "rogue")->Ask("open " + chunk.string()), "0");
  EXPECT_EQ(owner->Ask("open " + (chunk.parent_path() / "../../retention").string()), "0");
}

TEST_F(Users, WithNoDaemonOfTheirOwnCommandsAndAgentsFindTheHostWideOne) {
  if (RunCommand({"unshare", "--mount", "true"}).status != 0) GTEST_SKIP() << "no mount namespaces";
  daemon_ = std::make_unique<Child>(
      Words{
          "unshare", "--mount", "sh", "-ec",
          R"(mount -t tmpfs none /run; mount -t tmpfs none /var/lib; echo; exec "$0" --system --settings /dev/null)",
          BuildPath("bin/tailfind")},
      Words{"TAILFIN_HOME="});
  daemon_->ReadLine();
  const Words there = Words{"nsenter", "--mount", "--target", daemon_->pid_text()} + As(kFirst) +
                      Words{"TAILFIN_HOME=", "XDG_STATE_HOME=", "HOME=/nonexistent"};
  const Words tailfin = there + Words{Path("bin/tailfin")};
  const auto serves = [&] { return RunCommand(tailfin + Words{"daemon", "status"}).status == 0; };
  WaitUntil("the daemon listens", serves);
  Child emitter(there + Words{Path("programs/emitter")});
  EXPECT_EQ(emitter.Ask("ticks 3"), "3");

  std::error_code refilled_at_once;
  fs::remove_all("/proc/" + daemon_->pid_text() + "/root/run/tailfin", refilled_at_once);
  WaitUntil("its folder is back", serves);
  EXPECT_THAT(RunCommand(tailfin + Words{"daemon", "stop"}).err, HasSubstr("systemctl"));
  const Outcome doctor =
      RunCommand(there + Words{"TAILFIN_HOME=/run/tailfin", Path("bin/tailfin"), "doctor"});
  EXPECT_EQ(doctor.status, 0) << doctor;
  RunCommand(tailfin + Words{"dump", "--all", "-o", Path("own.tfin")});
  EXPECT_EQ(Recording::Load(Path("own.tfin")).OfType("app.Tick").size(), 3);

  // A daemon of their own, which comes later, does not hide the process.
  const Words with_home = there + Words{"HOME=" + Path("user")};
  Child own(with_home + Words{Path("bin/tailfind")});
  const auto run = [&](const Words& arguments) {
    return RunCommand(with_home + Words{Path("bin/tailfin")} + arguments);
  };
  WaitUntil("their own daemon listens", [&] {
    return run({"daemon", "status"}).out.find(Path("user")) != std::string::npos;
  });
  EXPECT_THAT(run({"attach", emitter.pid_text()}).err, HasSubstr("already recording"));
  EXPECT_EQ(run({"detach", emitter.pid_text()}).status, 0);
  run({"dump", emitter.pid_text(), "-o", Path("beside.tfin")});
  EXPECT_EQ(Recording::Load(Path("beside.tfin")).OfType("app.Tick").size(), 3);
}

TEST_F(Users, AUsersOwnDaemonServesNobodyElse) {
  StartDaemon();
  chmod(Path("home").c_str(), 0755);
  chmod(Path("home/control.sock").c_str(), 0666);
  EXPECT_THAT(TailfinAs(kFirst, {"ls"}).err, HasSubstr("another user's"));
}

TEST_F(Users, AFloodEvictsOnlyItsOwnUsersHistory) {
  StartDaemon({"--system", "--budget", "1M", "--chunk-size", "16k"});
  const auto quiet = Start(kFirst, "emitter");
  ASSERT_EQ(quiet->Ask("noise 40000"), "40000");  // More bytes than any one of the others keeps.
  ASSERT_EQ(TicksSeenBy(kFirst, "--all"), 40000);
  std::vector<std::unique_ptr<Child>> noisy;
  for (int count = 0; count < 8; ++count) {
    noisy.push_back(Start(kSecond, "emitter"));
    noisy.back()->Ask("noise 30000");
  }
  const auto rogue = Start(kSecond, "rogue");
  rogue->Ask("define 300");  // Five times the budget.
  MustRun({"dump", "--all", "-o", Path("all.tfin")});
  EXPECT_EQ(TicksSeenBy(kFirst, "--all"), 40000);
  EXPECT_LT(TicksSeenBy(kSecond, "--all"), 8 * 30000 / 2);
}

TEST_F(Users, RubbishAndHeldConnectionsHurtOnlyTheirOwnUser) {
  StartDaemon({"--system"});
  const auto earlier = StartTicking(kFirst, "100");
  const auto rogue = Start(kSecond, "rogue");
  rogue->Ask("rubbish 60");
  rogue->Ask("hold 300");
  const auto later = StartTicking(kFirst, "7");
  EXPECT_EQ(TicksSeenBy(kFirst, "--all"), 107);
  EXPECT_THAT(TailfinAs(kSecond, {"ls"}).err, HasSubstr("has 64 connections"));
  rogue->Finish();
  WaitUntil("its user is served again", [&] { return TailfinAs(kSecond, {"ls"}).status == 0; });
  EXPECT_THAT(LogAtTheEnd(), HasSubstr(R"("user":61002,"cause":"user 61002 has)"));
}

TEST_F(Users, AReusedPidMeansEachUsersOwnProcess) {
  StartDaemon({"--system"});
  const auto first = StartTicking(kFirst, "3");
  const std::string pid = first->pid_text();
  ASSERT_EQ(TicksSeenBy(kFirst, pid), 3);
  first->Finish();
  const auto second = StartEmitterWithPid(kSecond, pid);
  if (!second) GTEST_SKIP() << "a pid cannot be chosen here";
  second->Ask("ticks 5");
  EXPECT_EQ(TailfinAs(kFirst, {"detach", pid}).status, 3);
  EXPECT_EQ(TicksSeenBy(kFirst, pid), 3);
  EXPECT_EQ(TicksSeenBy(kSecond, pid), 5);
  EXPECT_EQ(TicksSeenBy(0, pid), 5);
}

TEST_F(Users, TheSocketOfADeadProcessDoesNotSpeakForTheNextWithItsPid) {
  StartDaemon({"--system"});
  const auto rogue = Start(kFirst, "rogue");
  const std::string pid = rogue->Ask("keep");
  const auto successor = StartEmitterWithPid(kSecond, pid);
  if (!successor) GTEST_SKIP() << "a pid cannot be chosen here";
  successor->Ask("ticks 5");
  ASSERT_EQ(TicksSeenBy(kSecond, pid), 5);
  ASSERT_EQ(rogue->Ask("hello"), "1");
  EXPECT_THAT(TailfinAs(kFirst, {"ls", "--json"}).out, HasSubstr(R"("processes":[])"));
  successor->Ask("ticks 5");
  EXPECT_EQ(TicksSeenBy(kSecond, pid), 10);
}

}  // namespace
}  // namespace tailfin::testing
