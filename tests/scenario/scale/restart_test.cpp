// What the next daemon makes of the processes of one that was killed.
#include <fmt/core.h>

#include <csignal>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "format/wire/link.hpp"
#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

using Restart = Recorder;

TEST_F(Restart, BesideAnIdleProcessNothingIsLost) {
  StartDaemon({"--rotate", "100ms"});
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 10");
  // A rotation takes back the emitter's idle block, which is a drain with no events.
  WaitUntil("it has rotated", [&] { return ChunkFiles().size() >= 2; });
  for (int count = 0; count < 2; ++count) {
    KillDaemon();
    StartDaemon({"--rotate", "100ms"});
    const Numbers numbers = DumpNumbers({emitter->pid_text()});
    EXPECT_EQ(numbers.count, 10);
    EXPECT_EQ(numbers.loss_causes, "");
  }
}

TEST_F(Restart, TheGapOfAnIdleProcessReachesToTheDaemonsDeath) {
  StartDaemon();
  const auto emitter = StartEmitter();
  const std::string pid = emitter->pid_text();
  const model::Nanos began = model::Now();
  WaitUntil("it has idled for a while", [&] { return model::Now() - began > 7 * model::kSecond; });
  const model::Nanos killed_at = model::Now();
  KillDaemon();
  emitter->Kill();
  StartDaemon();
  const Event gap = Dump({pid}).OfType("jdk.DataLoss").at(0);
  EXPECT_GT(gap.start + gap.duration, killed_at - 2 * model::kSecond);
}

TEST_F(Restart, ATriggerOnAProcessWithoutAnAgentKeepsItsLimit) {
  StartDaemon();
  Child cat({"cat"});
  cat.Ask("started");
  MustRun({"attach", cat.pid_text(), "--outside", "--cpu", "off", "--trigger",
           "rss > 1k --after 1ms --cooldown 0 --limit 1"});
  WaitUntil("it has fired", [&] {
    return Tailfin({"dump", "s1", "-o", Path("s1.tfin")}).status == 0;
  });
  KillDaemon();
  StartDaemon();
  // A second trigger is judged in the same polls as the first, and so shows that it had its chance.
  MustRun({"trigger", cat.pid_text(), "rss > 2k", "--after", "1ms", "--limit", "1"});
  WaitUntil("the second has fired",
            [&] { return MustRun({"ls"}).find("s2 ") != std::string::npos; });
  EXPECT_THAT(MustRun({"ls"}), AllOf(ContainsRegex("s2 [^\n]*rss > 2k"), Not(HasSubstr("s3 "))));
}

// Speaks systemd's side of sd_notify(3) and sd_listen_fds(3).
class DescriptorStore : public Recorder {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can run the host-wide daemon";
    if (!wire::UseSocketIn(Path(""), "notify", socket_.get(), bind))
      throw SystemError("bind", errno);
  }

  void TakeMessages() {
    for (;;) {
      const wire::Message message = wire::ReceiveMessage(socket_.get());
      if (message.text.empty()) return;
      const std::string name = message.text.substr(message.text.rfind('=') + 1);
      if (message.text.starts_with("FDSTORE=1\n")) stored_[name] = Descriptor(message.descriptor);
      if (message.text.starts_with("FDSTOREREMOVE=1\n")) stored_.erase(name);
    }
  }

  void StartService() {
    TakeMessages();
    std::string names, redirections;
    int next = 3;
    for (const auto& [name, file] : stored_) {
      names += (names.empty() ? "" : ":") + name;
      redirections += fmt::format(" {}<>/proc/{}/fd/{}", next++, getpid(), file.get());
    }
    daemon_ = std::make_unique<Child>(
        Words{"sh", "-c", R"(LISTEN_PID=$$ exec "$0" --system)" + redirections,
              BuildPath("bin/tailfind")},
        Environment() + Words{"NOTIFY_SOCKET=" + Path("notify"), "LISTEN_FDNAMES=" + names,
                              fmt::format("LISTEN_FDS={}", stored_.size())});
    WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  }

  void AwaitStored(size_t count) {
    WaitUntil("the store is up to date", [&] { return TakeMessages(), stored_.size() == count; });
  }

  const Descriptor socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::map<std::string, Descriptor> stored_;
};

TEST_F(DescriptorStore, TheDeathOfBothLosesNothing) {
  StartService();
  const auto dies = StartEmitter(), lives = StartEmitter();
  dies->Ask("ticks 10");
  DumpToFile({dies->pid_text()});
  AwaitStored(2);
  KillDaemon();
  EXPECT_EQ(dies->Ask("ticks 10"), "10");
  EXPECT_EQ(lives->Ask("ticks 5"), "5");
  const std::string pid = dies->pid_text();
  dies->Kill();

  StartService();
  Numbers numbers = DumpNumbers({pid});
  EXPECT_THAT(numbers.by_thread["emitter"], AllOf(SizeIs(20), Truly(CountsFromZero)));
  EXPECT_EQ(numbers.loss_causes, "");
  EXPECT_EQ(StateOf(*dies), "exited");
  EXPECT_EQ(DumpNumbers({lives->pid_text()}).count, 5);
  // A buffer that stayed in the store would hold its memory for as long as the service runs.
  AwaitStored(1);
  lives->Finish();
  AwaitStored(0);
}

TEST_F(DescriptorStore, ACrashWhileNoDaemonRunsGetsItsSnapshot) {
  StartService();
  const auto emitter = StartEmitter("", {"prlimit", "--core=0"});
  AwaitStored(1);
  KillDaemon();
  emitter->Ask("ticks 10");
  emitter->Signal(SIGSEGV);
  EXPECT_EQ(emitter->Finish().status, 128 + SIGSEGV);
  StartService();
  EXPECT_THAT(MustRun({"ls"}), HasSubstr("killed by SIGSEGV"));
  const Recording snapshot = Dump({"s1"});
  EXPECT_THAT(snapshot.OfType("app.Tick"), SizeIs(10));
  EXPECT_THAT(snapshot.OfType("tailfin.FatalSignal"), SizeIs(1));
}

}  // namespace
}  // namespace tailfin::testing
