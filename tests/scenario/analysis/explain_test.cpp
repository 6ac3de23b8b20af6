// `explain` on recordings whose every figure is known. tests/incidents has real servers.
#include <gmock/gmock.h>

#include "common/base/file.hpp"
#include "tests/scenario/analysis/browser.hpp"
#include "tests/scenario/analysis/builder.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Explain : public ::testing::Test, public Sandbox {
 protected:
  static constexpr model::Nanos kSecond = model::kSecond;
  static constexpr int64_t kMiB = 1 << 20;

  // As "problem wait a.Pool.borrow".
  std::string Finding(Builder& builder, int index = 0) {
    file_ = builder.Save(Path(std::to_string(++files_) + ".tfin"));
    json_ = MustRun({"explain", file_, "--json"});
    const std::string at = '/' + std::to_string(index);
    const bool has_method = JsonAt(json_, at + "/methods") != "[]";
    return JsonAt(json_, at + "/severity") + ' ' + JsonAt(json_, at + "/kind") +
           (has_method ? ' ' + JsonAt(json_, at + "/methods/0") : "");
  }

  // Four threads of a pool that wait for most of each second.
  static Builder Pool(const Words& frames, const std::string& reason, int from = 0, int to = 10) {
    Builder shop;
    for (const char* thread : {"web-1", "web-2", "web-3", "web-4"}) {
      for (int second = from; second < to; ++second) {
        shop.On(thread).At(second * kSecond).Wait(frames, kSecond * 9 / 10, reason);
        shop.At(second * kSecond + kSecond * 9 / 10).Cpu(InRequest({"a.Shop.render"}), 2);
      }
    }
    return shop;
  }
  static Words InRequest(const Words& frames) {
    return Words{"java.lang.Thread.run", "jakarta.servlet.http.HttpServlet.service"} + frames;
  }

  std::string file_, json_;
  int files_ = 0;
};

TEST_F(Explain, NamesTheUsersMethodAboveALibraryAndACommandThatWorks) {
  Builder shop = Pool(InRequest({"a.Shop.pay", "com.zaxxer.Pool.get", "com.zaxxer.Bag.borrow",
                                 "java.util.concurrent.locks.LockSupport.park"}),
                      "condition");
  EXPECT_EQ(Finding(shop), "problem wait a.Shop.pay");
  EXPECT_EQ(JsonAt(json_, "/0/methods"),
            R"(["a.Shop.pay","com.zaxxer.Pool.get","com.zaxxer.Bag.borrow"])");
  EXPECT_EQ(JsonAt(json_, "/0/evidence/time"), "36000000000");
  EXPECT_EQ(JsonAt(json_, "/0/evidence/threads"), "4");
  const Outcome next = RunCommand({"sh", "-c", BuildPath("bin/") + JsonAt(json_, "/0/next")});
  EXPECT_THAT(next.out, HasSubstr("36 s")) << next;

  const Outcome check =
      Tailfin({"check", file_, "--fail-if", "problems > 0", "--markdown", Path("summary.md")});
  EXPECT_EQ(check.status, 1) << check;
  EXPECT_THAT(check.out, HasSubstr("wait: 4 threads waited"));
  EXPECT_THAT(ReadWholeFile(Path("summary.md")).value_or(""),
              HasSubstr("in `a.Shop.pay` (which calls"));
}

TEST_F(Explain, IdleThreadsAndAProgramThatComputesHaveNoProblem) {
  Builder shop = Pool({"java.lang.Thread.run", "java.util.concurrent.ThreadPoolExecutor.getTask"},
                      "condition");
  shop.On("timer").At(0).Wait({"a.Timer.run", "a.Timer.loop", "a.Timer.rest"}, 10 * kSecond,
                              "sleep");
  shop.On("main").At(0).Cpu({"a.Main.main", "a.Solver.solve"}, 1000);
  EXPECT_EQ(Finding(shop), "note hot-method a.Solver.solve");
  EXPECT_EQ(Tailfin({"check", file_, "--fail-if", "problems > 0"}).status, 0);
}

TEST_F(Explain, ALoopInATaskAndAnInterpretersPoolAreNoProblem) {
  Builder shop = Pool({"start", "run", "eval", "call", "queue_get", "acquire_lock"}, "condition");
  shop.On("web-5").At(0).Wait({"main", "eval", "call", "time_sleep"}, 10 * kSecond, "sleep");
  shop.On("poller").Wait({"java.util.concurrent.FutureTask.run", "a.Poller.poll"}, 10 * kSecond,
                         "sleep");
  EXPECT_EQ(Finding(shop), "note hot-method a.Shop.render");
}

TEST_F(Explain, FindsAShortIncidentInALongRecordingAndComparesWithTheTimeBeforeATrigger) {
  Builder shop = Pool(InRequest({"a.Bank.call"}), "socket", 595, 600);
  shop.On("web-1").At(0).Cpu(InRequest({"a.Shop.render"}), 50'000);
  shop.At(600 * kSecond).Event("tailfin.Trigger", {{"condition", "Shop.pay > 1s"}});
  EXPECT_EQ(Finding(shop), "problem wait a.Bank.call");
  EXPECT_EQ(JsonAt(json_, "/0/from").substr(0, 19), "2026-01-02T03:14:00");
  EXPECT_THAT(JsonAt(json_, "/0/summary"),
              HasSubstr("before the trigger Shop.pay > 1s, it held 3.6 threads on average, "
                        "against 0.0 earlier"));
}

TEST_F(Explain, AMethodThatTakesOverTheRequestsIsAProblem) {
  Builder shop;
  for (int second = 0; second < 5; ++second)
    shop.At(second * kSecond).Cpu(InRequest({"a.Shop.render"}), 10);
  shop.At(5 * kSecond).Cpu(InRequest({"a.Shop.search", "java.util.regex.Pattern.match"}), 500);
  EXPECT_EQ(Finding(shop), "problem hot-method a.Shop.search");
}

TEST_F(Explain, ADeadlockComesBeforeTheHangsThatItCauses) {
  Builder shop;
  shop.On("pay").Wait({"a.Bank.pay"}, 8 * kSecond, "lock", "refund");
  shop.On("refund").Wait({"a.Bank.refund"}, 8 * kSecond, "lock", "pay");
  for (const char* thread : {"web-1", "web-2", "web-3"})
    shop.On(thread).Wait(InRequest({"a.Shop.audit"}), 8 * kSecond, "lock", "pay");
  EXPECT_EQ(Finding(shop), "problem deadlock a.Bank.pay");
  EXPECT_EQ(JsonAt(json_, "/1/kind") + ' ' + JsonAt(json_, "/1/methods/0"), "hang a.Shop.audit");
  EXPECT_THAT(json_, Not(HasSubstr(R"("kind":"lock")")));
}

TEST_F(Explain, ALeakComesBeforeTheCollectionsThatItCauses) {
  const auto record = [&](int64_t limit) {
    Builder shop;
    shop.Event("jdk.GCHeapConfiguration", {{"maxSize", limit * kMiB}});
    for (int64_t second = 1; second <= 10; ++second) {
      shop.At(second * kSecond).Pause(kSecond * 6 / 10);
      shop.Event("jdk.GCHeapSummary", {{"when", "After GC"}, {"heapUsed", 10 * second * kMiB}});
    }
    shop.Event("jdk.OldObjectSample", {{"weight", 90 * kMiB}}, {"a.Main.main", "a.Audit.keep"});
    return Finding(shop);
  };
  EXPECT_EQ(record(110), "problem leak a.Audit.keep");
  EXPECT_EQ(JsonAt(json_, "/1/kind"), "gc");
  EXPECT_EQ(record(4000), "problem gc");
}

TEST_F(Explain, TellsThrottlingFromABusyHostAndFromTooManyThreads) {
  const auto record = [&](int64_t throttled, int64_t processors) {
    Builder shop;
    for (int second = 0; second < 10; ++second) {
      shop.At(second * kSecond)
          .Runnable({"main", "crunch"}, kSecond * 8 / 10)
          .Cpu({"main", "crunch"}, 20);
      shop.Event("tailfin.HostLoad", {{"busy", processors != 0}, {"processors", processors}});
      shop.Event("tailfin.CgroupUsage",
                 {{"cpuLimit", 1}, {"periods", 10}, {"throttledPeriods", throttled}});
    }
    return Finding(shop);
  };
  EXPECT_EQ(record(10, 4), "problem throttled crunch");
  EXPECT_EQ(record(0, 4), "problem starved crunch");
  EXPECT_EQ(record(0, 0), "note hot-method crunch");
}

TEST_F(Explain, RecordedTextStaysTextAndLossesAreTold) {
  Builder shop;
  shop.Cpu({"main"}, 20).Lose(12, "the buffer was full");
  shop.Event("tailfin.FatalSignal", {{"name", "SIGABRT"}, {"message", "`<b>\x02@all\n"}},
             {"main", "it's $(x)"});
  EXPECT_EQ(Finding(shop), "problem crash it's $(x)");
  EXPECT_THAT(json_, HasSubstr("The recording lost 12 events"));
  EXPECT_THAT(MustRun({"explain", file_, "--markdown", "-"}),
              HasSubstr(R"(in `it's $(x)` (called by `main`): `` `<b>\x02@all\n ``.)"));
}

TEST_F(Explain, RunAndDumpTellTheFirstProblemOfARealProcess) {
  const Outcome run = Tailfin({"run", "-o", Path("crash.tfin"), "--", "sh", "-c", "kill -SEGV $$"});
  EXPECT_THAT(run.err, HasSubstr("crashed with SIGSEGV")) << run;

  Child shell({"sh", "-c", "echo ready; read line; kill -SEGV $$"});
  shell.ReadLine();
  MustRun({"attach", shell.pid_text()});
  EXPECT_THAT(MustRun({"explain", shell.pid_text()}), ::testing::StartsWith("No problem"));
  shell.WriteLine("");
  shell.Finish();
  EXPECT_THAT(Tailfin({"dump", shell.pid_text(), "-o", Path("dump.tfin")}).err,
              HasSubstr("crash: The process crashed with SIGSEGV"));
  EXPECT_EQ(JsonAt(MustRun({"explain", shell.pid_text(), "--json"}), "/0/pid"), shell.pid_text());
}

}  // namespace
}  // namespace tailfin::testing
