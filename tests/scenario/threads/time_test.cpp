// All of a native thread's time, with no option: blocked, runnable and throttled. See waiter.cpp.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/process/cgroup.hpp"
#include "tests/scenario/threads/listing.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class ThreadTime : public Test {
 protected:
  void SetUp() override {
    if (!MayReadOtherProcesses()) GTEST_SKIP() << "Yama forbids reading another process";
  }
  void TearDown() override {
    program_.reset();
    if (!cgroup_.empty())
      WaitUntil("the group is empty", [&] { return rmdir(cgroup_.c_str()) == 0; });
  }

  void Start(const Words& command) {
    program_.emplace(command);
    ASSERT_EQ(program_->ReadLine(), "ready");
    sandbox_.MustRun({"attach", program_->pid_text()});
  }
  Recording Dump() {
    sandbox_.MustRun({"dump", program_->pid_text(), "-o", dump_});
    return Recording::Load(dump_);
  }
  // Lets the worker do its three seconds.
  Recording Work() {
    std::istringstream(program_->Ask("")) >> life_ >> cpu_time_ >> run_delay_;
    return Dump();
  }
  static double Sum(const Recording& recording, const std::string& type, const std::string& field,
                    const std::string& frame = "") {
    double sum = 0;
    for (const Event& event : recording.OfType(type)) {
      if (event.thread == "worker" && !event.HasFrame("*pause") &&
          (frame.empty() || event.HasFrame(frame)))
        sum += static_cast<double>(event.Number(field));
    }
    return sum;
  }
  static double Runnable(const Recording& recording, const std::string& frame = "") {
    return Sum(recording, "tailfin.RunnableSample", "runnableTime", frame);
  }
  static double Blocked(const Recording& recording, const std::string& frame = "") {
    return Sum(recording, "tailfin.WallSample", "wallTime", frame);
  }

  Sandbox sandbox_;
  const std::string waiter_ = BuildPath("programs/waiter"), dump_ = sandbox_.Path("dump.tfin");
  std::optional<Child> program_;
  std::string cgroup_;
  double life_ = 0, cpu_time_ = 0, run_delay_ = 0;
};

TEST_F(ThreadTime, EachWaitHasItsReason) {
  Start({waiter_, "kinds"});
  std::map<std::string, Event> last;
  const Words kinds{"lock", "socket", "pipe", "sleep", "child", "poll", "condition"};
  WaitUntil("each has the reason that it is named for", [&] {
    for (const Event& sample : Dump().OfType("tailfin.WallSample")) last[sample.thread] = sample;
    return std::ranges::all_of(
        kinds, [&](const std::string& kind) { return last[kind].fields["reason"] == kind; });
  });
  EXPECT_EQ(last["lock"].fields["owner"], "holder");
  EXPECT_TRUE(last["lock"].HasFrame("take_lock"));
  EXPECT_THAT(ViewRows(sandbox_, {"waits", dump_}),
              Contains(IsSupersetOf({Pair("site", "take_lock"), Pair("lock", "pthread_mutex_t"),
                                     Pair("owner", "holder")})));
  EXPECT_THAT(ViewRows(sandbox_, {"waits", dump_, "--idle", "show"}),
              Contains(Contains(Pair("reason", "poll"))));
  EXPECT_THAT(ViewRows(sandbox_, {"hot-methods", dump_, "--by", "wall", "--idle", "hide"}),
              AllOf(Contains(Contains(Pair("method", "take_lock"))),
                    Each(Not(Contains(Pair("method", EndsWith("poll")))))));

  program_->Stop();
  WaitUntil("it is seen to be stopped", [&] {
    return Dump().OfType("tailfin.WallSample").back().fields["reason"] == "stopped";
  });
}

TEST_F(ThreadTime, ShortAndManyWaitsAddUpToTheThreadsLife) {
  Start({waiter_, "brief", sandbox_.Path("log")});
  const Recording recording = Work();
  EXPECT_NEAR(Runnable(recording), run_delay_, 0.02 * life_);
  // Its last stretch may go to the wait in which it has ended up.
  EXPECT_NEAR(Blocked(recording) + Runnable(recording) + cpu_time_, life_, 0.1 * life_);
  EXPECT_GT(Blocked(recording, "doze") + Blocked(recording, "flush_log"), 0.9 * Blocked(recording));
  const auto total = [&](const char* measure) {
    for (const ViewRow& row : ViewRows(sandbox_, {"threads", dump_, "--by", measure})) {
      if (row.at("thread") == "worker") return std::stoll(row.at("total"));
    }
    return 0LL;
  };
  EXPECT_EQ(total("elapsed"), total("cpu") + total("runnable") + total("wall"));
}

TEST_F(ThreadTime, AStarvedThreadIsRunnableInTheCodeThatItWouldRun) {
  const Words pinned{"taskset", "-c", std::to_string(sched_getcpu())};
  const Child first(pinned + Words{"sh", "-c", "while :; do :; done"}),
      second(pinned + Words{"sh", "-c", "while :; do :; done"});
  Start(pinned + Words{waiter_, "spin"});
  const Recording recording = Work();
  ASSERT_GT(run_delay_, life_ / 2);
  EXPECT_NEAR(Runnable(recording) / run_delay_, 1, 0.1);
  EXPECT_GT(Runnable(recording, "compute"), 0.8 * run_delay_);
  EXPECT_LT(Blocked(recording), 0.05 * life_);
  EXPECT_THAT(recording.OfType("tailfin.HostLoad"), Contains(Truly([](const Event& load) {
                return std::stod(load.fields.at("busy")) * std::stod(load.fields.at("processors")) >
                       0.8;
              })));
  EXPECT_EQ(sandbox_.Tailfin({"check", dump_, "--fail-if", "runnable(compute) > 1s"}).status, 1);
}

TEST_F(ThreadTime, AThrottledProcessHasTheKernelsFigures) {
  const auto own = CgroupPlace::Find("cpu", ReadCgroups(getpid()),
                                     ReadWholeFile("/proc/self/mountinfo").value_or(""));
  const std::string folder = own ? fmt::format("{}/throttled{}", own->folder, getpid()) : "";
  if (std::error_code denied; !std::filesystem::create_directory(folder, denied))
    GTEST_SKIP() << "this user cannot limit a cgroup's CPU time";
  cgroup_ = folder;
  const std::string limit = folder + (own->is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us");
  if (!std::filesystem::exists(limit)) GTEST_SKIP() << "this user cannot limit a cgroup's CPU time";
  std::ofstream(limit) << "10000";
  Start({"sh", "-ec", R"(echo $$ > "$0"; exec "$1" spin)", folder + "/cgroup.procs", waiter_});
  const auto throttled = [&] {
    const std::string stat = ReadWholeFile(folder + "/cpu.stat").value();
    return static_cast<double>(
        FindCount(stat, "throttled_time ")
            .value_or(1000 * FindCount(stat, "throttled_usec ").value_or(0)));
  };
  const double before = throttled();
  const Recording recording = Work();
  ASSERT_LT(cpu_time_, 0.2 * life_);
  EXPECT_NEAR(Runnable(recording) / (life_ - cpu_time_), 1, 0.1);
  double recorded = 0;
  for (const Event& usage : recording.OfType("tailfin.CgroupUsage")) {
    EXPECT_NEAR(std::stod(usage.fields.at("cpuLimit")), 0.1, 0.001);
    recorded += static_cast<double>(usage.Number("throttledTime"));
  }
  EXPECT_NEAR(recorded / (throttled() - before), 1, 0.1);
}

TEST_F(ThreadTime, AWindowAndAJoinHaveEachMomentOfAWaitOnce) {
  Start({waiter_, "kinds"});
  const auto asleep = [&](const std::string& file) {
    int64_t sum = 0;
    model::TimeRange range = model::TimeRange::Empty();
    for (const Event& sample : Recording::Load(file).OfType("tailfin.WallSample")) {
      if (sample.thread != "sleep") continue;
      sum += sample.Number("wallTime");
      range.Extend({sample.start, sample.start + sample.duration});
    }
    return std::pair(sum, range);
  };
  WaitUntil("it has slept for a while",
            [&] { return Dump(), asleep(dump_).first > 600 * model::kMillisecond; });
  const model::Nanos end = asleep(dump_).second.to;
  const auto cut = [&](const std::string& name, int from, int to) {
    sandbox_.MustRun({"convert", dump_, "--from",
                      model::FormatUtc(end - from * model::kMillisecond), "--to",
                      model::FormatUtc(end - to * model::kMillisecond), "-o", sandbox_.Path(name)});
    return sandbox_.Path(name);
  };
  EXPECT_NEAR(asleep(cut("short.tfin", 130, 100)).first, 30e6, 1e5);
  sandbox_.MustRun({"convert", cut("a.tfin", 400, 150), cut("b.tfin", 250, 50), "-o",
                    sandbox_.Path("both.tfin")});
  EXPECT_NEAR(asleep(sandbox_.Path("both.tfin")).first, 350e6, 1e5);
}

TEST_F(ThreadTime, ADaemonThatMayNotReadANativeProcessHasStatesAndSaysSo) {
  const Child daemon({waiter_, "unread", BuildPath("bin/tailfind")}, sandbox_.Environment());
  WaitUntil("the daemon listens", [&] {
    return sandbox_.Tailfin({"daemon", "status"}).status == 0;
  });
  Start({waiter_, "kinds"});
  Recording recording;
  WaitUntil("a wait is recorded",
            [&] { return !(recording = Dump()).OfType("tailfin.WallSample").empty(); });
  EXPECT_THAT(recording.OfType("tailfin.WallSample"), Each(Field(&Event::stack, IsEmpty())));
  EXPECT_THAT(
      recording.OfType("tailfin.Notice"),
      Contains(Field(&Event::fields, Contains(Pair("message", HasSubstr("without stacks"))))));
}

TEST(KernelFrames, AreOnlyInRootsRecordings) {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start"});
  if (sandbox.MustRun({"daemon", "status", "--json"}).find(R"("samplesKernel":true)") ==
      std::string::npos)
    GTEST_SKIP() << "the daemon may not sample whole processors here";
  const auto kernel_frames = [&](const Words& user) {
    Child copier(user + Words{"sh", "-c", "echo ready; exec dd if=/dev/urandom of=/dev/null"});
    copier.ReadLine();
    sandbox.MustRun({"attach", "--outside", copier.pid_text()});
    const std::string file = sandbox.Path("dump.tfin");
    WaitUntil("it has samples", [&] {
      return sandbox.Tailfin({"dump", copier.pid_text(), "-o", file}).status == 0 &&
             Recording::Load(file).OfType("jdk.ExecutionSample").size() > 20;
    });
    return sandbox.MustRun(
        {"query", file,
         "SELECT count(*) AS n FROM frames WHERE kind = 'kernel' AND method LIKE '%read%'",
         "--json"});
  };
  EXPECT_THAT(kernel_frames({}), Not(HasSubstr(R"("n":0)")));
  EXPECT_THAT(kernel_frames({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                             "--pdeathsig=keep"}),
              HasSubstr(R"("n":0)"));
}

}  // namespace
}  // namespace tailfin::testing
