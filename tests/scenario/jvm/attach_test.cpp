// Attaching never kills a JVM or makes it print: it works, waits, or names what is in the way.
#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "common/process/process_clock.hpp"
#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class JvmAttach : public JvmTest {
 protected:
  Words AttachCommand() const { return {BuildPath("bin/tailfin"), "attach", jvm_->pid_text()}; }
  bool HasTrigger() const { return fs::exists("/tmp/.attach_pid" + jvm_->pid_text()); }

  void ExpectJavaSamples() {
    jvm_->Ask("spin 60");
    EXPECT_GT(ShareWithFrame(SamplesOf(Dump(), "spin"), "programs.Workloads.spin"), 0.5);
    EXPECT_FALSE(HasTrigger());
  }

  // A sample has Java frames only if its thread is still there when the daemon reads it.
  void ExpectJavaSamplesFromOutside() {
    WaitUntil("a sample has Java frames", [&] {
      jvm_->Ask("spin 200");
      return ShareWithFrame(SamplesOf(Dump(), "spin"), "programs.Workloads.spin") > 0.5;
    });
  }

  void ExpectRefusal(const std::string& cause, int status_of_doctor = 3) {
    const Outcome diagnosis = sandbox_.Tailfin({"doctor", jvm_->pid_text()});
    EXPECT_EQ(diagnosis.status, status_of_doctor);
    EXPECT_THAT(diagnosis.out, HasSubstr(cause));
    const Outcome outcome = RunCommand(AttachCommand() + Words{"--agent"}, sandbox_.Environment());
    EXPECT_EQ(outcome.status, 3);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_FALSE(HasTrigger());
  }

  void AttachFromOutside(const std::string& cause) {
    ExpectRefusal(cause, 0);
    const Outcome outcome = RunCommand(AttachCommand(), sandbox_.Environment());
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("sampled from outside"), HasSubstr(cause)));
    EXPECT_THAT(ReadWholeFile("/proc/" + jvm_->pid_text() + "/maps").value_or(""),
                AllOf(HasSubstr("libjvm.so"), Not(HasSubstr("libtailfin"))));
  }
};

TEST_F(JvmAttach, WaitsForAJvmThatIsStillStarting) {
  sandbox_.MustRun({"daemon", "start"});
  for (int round = 0; round < Scale("TAILFIN_TEST_ATTACHES", 3); ++round) {
    jvm_ = std::make_unique<Child>(Java({}));
    WaitUntil("java runs", [&] {
      return fs::read_symlink("/proc/" + jvm_->pid_text() + "/exe").filename() == "java";
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(round * 13 % 60));
    Attach();
    EXPECT_EQ(jvm_->ReadLine(), "ready");
    ExpectJavaSamples();
    ExpectQuietEnd();
  }
}

TEST_F(JvmAttach, WorksWithoutSignals) {
  StartAndAttach({"-Xrs"});
  EXPECT_THAT(sandbox_.MustRun({"doctor", jvm_->pid_text()}), HasSubstr("is a JVM that can"));
  ExpectJavaSamples();
  ExpectQuietEnd();
}

TEST_F(JvmAttach, NamesTheOptionThatForbidsItAndSamplesFromOutside) {
  const std::string disable = "-XX:+DisableAttachMechanism";
  ReplaceFile(sandbox_.Path("flags"), "+DisableAttachMechanism\r\n");
  const std::string flags_file = "-XX:Flags=" + sandbox_.Path("flags");
  for (const Words& options :
       {Words{disable}, {disable, "-XX:-UsePerfData"}, {flags_file, "-XX:-UsePerfData"}}) {
    Start(options);
    AttachFromOutside(disable);
    ExpectJavaSamplesFromOutside();
    ExpectQuietEnd();
  }
  if (JdkVersion() == 8) return;
  Start({"-XX:-EnableDynamicAgentLoading"});
  AttachFromOutside("-XX:-EnableDynamicAgentLoading");
  ExpectJavaSamplesFromOutside();
  ExpectQuietEnd();
}

TEST_F(JvmAttach, GivesOpenJ9NativeFramesAndANotice) {
  // It is known by its library, so any library of that name stands in.
  fs::copy_file("/lib/x86_64-linux-gnu/libdl.so.2", sandbox_.Path("libj9vm29.so"));
  Start({}, {"LD_PRELOAD=" + sandbox_.Path("libj9vm29.so")});
  AttachFromOutside("OpenJ9");
  // A busy machine gives the JVM only a part of the time that it spins for.
  const model::Nanos before = ReadCpuTime(jvm_->pid()).value();
  while (ReadCpuTime(jvm_->pid()).value() - before < 400 * model::kMillisecond)
    jvm_->Ask("spin 200");
  WaitUntil("it has process facts", [&] { return !Dump().OfType("tailfin.ProcessUsage").empty(); });
  const Events samples = Dump().OfType("jdk.ExecutionSample");
  EXPECT_GT(samples.size(), 10);
  EXPECT_EQ(ShareWithFrame(samples, "programs.*"), 0);
  EXPECT_THAT(sandbox_.MustRun({"print", DumpPath(), "--events", "Notice"}), HasSubstr("OpenJ9"));
  ExpectQuietEnd();
}

TEST_F(JvmAttach, SendsNoSignalToWhatIsNoJvm) {
  jvm_ = std::make_unique<Child>(Words{"cat"});
  EXPECT_EQ(jvm_->Ask("before"), "before");
  RunCommand(AttachCommand(), sandbox_.Environment());
  EXPECT_EQ(jvm_->Ask("after"), "after");
  ExpectQuietEnd();
}

TEST_F(JvmAttach, LeavesAStoppedJvmAlone) {
  Start().Stop();
  ExpectRefusal("stopped");
  jvm_->Signal(SIGCONT);
  Attach();
  ExpectJavaSamples();
  ExpectQuietEnd();
}

TEST_F(JvmAttach, MayRunSeveralTimesAtOnce) {
  sandbox_.MustRun({"daemon", "start"});
  Start();
  std::vector<std::unique_ptr<Child>> commands(4);
  for (auto& command : commands) {
    command = std::make_unique<Child>(AttachCommand(), sandbox_.Environment());
  }
  for (const auto& command : commands) {
    const Outcome outcome = command->Finish();
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  ExpectJavaSamples();
  ExpectQuietEnd();
}

TEST_F(JvmAttach, MayBeInterruptedAtAnyMoment) {
  sandbox_.MustRun({"daemon", "start"});
  Start();
  for (int microseconds = 500; microseconds < 40'000; microseconds += microseconds / 4) {
    // Without its socket the JVM has to be signalled again. Earlier JDKs do not make another.
    if (JdkVersion() >= 17) fs::remove("/tmp/.java_pid" + jvm_->pid_text());
    Child command(AttachCommand(), sandbox_.Environment());
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    command.Signal(SIGINT);
    command.Finish();
    EXPECT_FALSE(HasTrigger());
  }
  Attach();
  ExpectJavaSamples();
  ExpectQuietEnd();
}

TEST_F(JvmAttach, NamesWhatWasLoadedWhileItWasDetached) {
  StartAndAttach();
  sandbox_.MustRun({"detach", jvm_->pid_text()});
  jvm_->Ask("sort 60");
  Attach();
  jvm_->Ask("sort 60");
  const Recording recording = Dump();
  const Events samples = SamplesOf(recording, "sort");
  EXPECT_GT(ShareWithFrame(samples, "programs.Workloads.sort"), 0.5);
  // None is of the first sort. A sample after the end of the Java thread is of a native one.
  std::set<uint64_t> system_threads, java_threads;
  for (const Event& sample : samples) {
    system_threads.insert(sample.os_thread_id);
    if (sample.HasFrame("programs.*")) java_threads.insert(sample.thread_trace_id);
  }
  EXPECT_EQ(system_threads.size(), 1);
  EXPECT_EQ(java_threads.size(), 1);
  EXPECT_GE(recording.OfType("jdk.JVMInformation").size(), 2);
  EXPECT_TRUE(recording.OfType("tailfin.VMInit").empty());
  ExpectQuietEnd();
}

}  // namespace
}  // namespace tailfin::testing
