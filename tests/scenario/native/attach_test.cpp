// Attaching to running native programs, Debian's own among them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <random>
#include <span>
#include <sstream>
#include <thread>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
namespace fs = std::filesystem;

bool YamaForbidsAttach() {
  return ReadWholeFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0\n") != "0\n";
}

std::string ProcFile(const Child& child, const std::string& name) {
  return ReadWholeFile("/proc/" + child.pid_text() + '/' + name).value_or("");
}

// A copy of Tailfin, and a user who runs it and its targets.
class Install {
 public:
  Install(const Sandbox& sandbox, bool as_nobody) : sandbox_(sandbox) {
    for (const std::string file : {"bin/tailfin", "bin/tailfind", "lib/libtailfin.so"}) {
      fs::create_directories(fs::path(sandbox.Path(file)).parent_path());
      fs::copy(BuildPath(file), sandbox.Path(file));
    }
    if (!as_nobody) return;
    EXPECT_EQ(RunCommand({"chown", "-R", "65534:65534", sandbox.Path("")}).status, 0);
    user_ = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep"};
  }
  ~Install() { Tailfin({"daemon", "stop"}); }

  Words AsUser(const Words& command) const { return user_ + command; }
  Outcome Tailfin(const Words& arguments) const {
    return RunCommand(AsUser({sandbox_.Path("bin/tailfin")}) + arguments, sandbox_.Environment());
  }

 private:
  const Sandbox& sandbox_;
  Words user_;
};

// A program that does a tenth of a second of work at a time, with a result that can be checked.
class Stock {
 public:
  Stock(const std::string& name, const Install& install, const std::string& socket)
      : socket_(name == "redis" ? socket : ""), child_(install.AsUser(Command(name))) {
    if (!socket_.empty()) WaitUntil("redis answers", [&] { return Redis("ping") == "PONG\n"; });
    Begin();
    expected_ = Result();
  }

  Child& child() { return child_; }

  void Begin() {
    if (socket_.empty()) return child_.WriteLine(kQuery);
    Redis("flushall");
    load_.emplace(Words{"redis-benchmark", "-s", socket_, "-q", "-c", "4", "-P", "20", "-n",
                        "40000", "-t", "incr,lpush,sadd,zadd"});
  }
  void Check() { EXPECT_EQ(Result(), expected_); }

 private:
  static constexpr const char* kQuery =
      "with recursive n(x) as (select 1 union all select x + 1 from n where x < 100000) "
      "select count(distinct hex(x * x % 65521)), sum(length(printf('%d', x))) from n;";
  static constexpr const char* kScript = R"(
import json, re, sys, zlib
for line in sys.stdin:
    total = 0
    for n in range(3000):
        text = json.dumps({str(k): k * n for k in range(20)})
        total += zlib.crc32(re.sub('[0-4]', 'x', text).encode()) + sum(json.loads(text).values())
    print(total, flush=True)
)";
  static constexpr const char* kPerl = R"($| = 1;
while (<STDIN>) {
  my %seen;
  $seen{join('-', split(//, $_ * 7919)) =~ s/[0-4]/x/gr}++ for 1..30000;
  print scalar(keys %seen), "\n";
})";

  Words Command(const std::string& name) const {
    if (name == "python3") return {"/usr/bin/python3", "-c", kScript};
    if (name == "perl") return {"perl", "-e", kPerl};
    if (name == "sqlite3") return {"/usr/bin/sqlite3", "-batch", "-init", "/dev/null"};
    return {"redis-server", "--port", "0",         "--unixsocket", socket_, "--save", "",
            "--dir",        "/",      "--logfile", "/dev/null"};
  }
  std::string Redis(const std::string& command) const {
    return RunCommand({"redis-cli", "-s", socket_, command}).out;
  }
  std::string Result() {
    if (!load_) return child_.ReadLine();
    EXPECT_EQ(load_->Finish().status, 0);
    return RunCommand({"redis-cli", "-s", socket_, "get", "counter:__rand_int__"}).out +
           RunCommand({"redis-cli", "-s", socket_, "llen", "mylist"}).out;
  }

  std::string socket_;
  Child child_;
  std::optional<Child> load_;
  std::string expected_;
};

#define ASSERT_SUCCEEDS(call)                \
  do {                                       \
    const Outcome outcome = (call);          \
    ASSERT_EQ(outcome.status, 0) << outcome; \
  } while (false)

class StockProgram : public TestWithParam<std::string> {
 protected:
  void AttachDumpAndDetach(bool as_nobody) {
    if ((as_nobody || geteuid() != 0) && YamaForbidsAttach()) GTEST_SKIP() << "Yama forbids it";
    const Install install(sandbox_, as_nobody);
    std::unique_ptr<Stock> stock;
    std::vector<Event> samples;
    for (int round = 0; round < Scale("TAILFIN_TEST_STOCK_ROUNDS", 3); ++round) {
      // Every other round loads the agent anew; the rest wake one that was detached.
      const bool is_new = round % 2 == 0;
      if (is_new) {
        stock.reset();
        stock = std::make_unique<Stock>(GetParam(), install, sandbox_.Path("redis.sock"));
      }
      const std::string pid = stock->child().pid_text();
      stock->Begin();
      ASSERT_SUCCEEDS(install.Tailfin({"attach", pid, "--cpu", "1ms"}));
      stock->Check();
      stock->Begin();
      stock->Check();
      stock->Begin();
      ASSERT_SUCCEEDS(install.Tailfin({"dump", pid, "-o", out_}));
      ASSERT_SUCCEEDS(install.Tailfin({"detach", pid}));
      stock->Check();
      EXPECT_EQ(ProcFile(stock->child(), "timers"), "");

      samples = Recording::Load(out_).OfType("jdk.ExecutionSample");
      ASSERT_THAT(samples, Not(IsEmpty()));
      if (!is_new) continue;
      taken_ += samples.size();
      whole_ += std::ranges::count_if(samples, [](const Event& sample) {
        return !sample.truncated &&
               (sample.HasFrame("__libc_start_main") || sample.HasFrame("*clone*") ||
                sample.HasFrame("<string>.<module>") || sample.HasFrame("[*Python stack]"));
      });
    }
    std::cout << whole_ << " of " << taken_ << " samples reach the first frame\n";
    EXPECT_GE(whole_, taken_ * 99 / 100);
  }

  Sandbox sandbox_;
  const std::string out_ = sandbox_.Path("out.tfin");
  size_t taken_ = 0;
  size_t whole_ = 0;
};

TEST_P(StockProgram, IsAttachedDumpedAndDetached) { AttachDumpAndDetach(false); }

TEST_P(StockProgram, IsAttachedDumpedAndDetachedByAnOrdinaryUser) {
  if (geteuid() != 0) GTEST_SKIP() << "the other test is an ordinary user's";
  AttachDumpAndDetach(true);
}

INSTANTIATE_TEST_SUITE_P(, StockProgram, Values("redis", "python3", "sqlite3"),
                         [](const auto& info) { return info.param; });

// In CPython, Python's functions take the place of those that perf finds.
class NativeStockProgram : public StockProgram {};

// Both watch the same run. libc is left out: only we count the kernel's time there.
TEST_P(NativeStockProgram, HasTheHottestFunctionsThatPerfFinds) {
  const std::string data = sandbox_.Path("perf.data");
  const Words record = {"perf", "record", "-N", "-e", "cpu-clock:u", "-F", "1499", "-o", data};
  if (RunCommand(record + Words{"true"}).status != 0) GTEST_SKIP() << "perf cannot record here";
  if (geteuid() != 0 && YamaForbidsAttach()) GTEST_SKIP() << "Yama forbids it";
  const Install install(sandbox_, false);
  Stock stock(GetParam(), install, sandbox_.Path("redis.sock"));
  const std::string pid = stock.child().pid_text();
  Child perf(record + Words{"-p", pid, "--", "cat"});
  perf.Ask("started");
  ASSERT_SUCCEEDS(install.Tailfin({"attach", pid, "--cpu", "700us"}));
  for (int round = 0; round < 10; ++round) {
    stock.Begin();
    stock.Check();
  }
  ASSERT_SUCCEEDS(perf.Finish());
  ASSERT_SUCCEEDS(install.Tailfin({"dump", pid, "-o", out_}));

  std::map<std::string, double> theirs, ours;
  double their_total = 0, our_total = 0;
  std::istringstream lines(
      RunCommand({"perf", "script", "-i", data, "-F", "ip,sym,dso"}, {"DEBUGINFOD_URLS="}).out);
  for (std::string address, name, module;
       lines >> address >> name && std::getline(lines, module);) {
    if (name == "[unknown]" || name.ends_with("@plt")) continue;
    if (module.find("libc.so") != std::string::npos ||
        module.find("tailfin") != std::string::npos || module.find('[') != std::string::npos) {
      continue;
    }
    ++theirs[name];
    ++their_total;
  }
  for (const Event& sample : Recording::Load(out_).OfType("jdk.ExecutionSample")) {
    if (sample.stack.empty() || !theirs.contains(sample.stack[0])) continue;
    ours[sample.stack[0]] += sample.Number("cpuTime");
    our_total += sample.Number("cpuTime");
  }
  ASSERT_GT(their_total, 100);
  std::vector<std::pair<std::string, double>> hottest(theirs.begin(), theirs.end());
  std::ranges::sort(hottest, std::greater(), [](const auto& entry) { return entry.second; });
  for (const auto& [name, count] : std::span(hottest).first(3)) {
    const double share = count / their_total;
    std::cout << name << ": " << ours[name] / our_total << ", by perf " << share << '\n';
    EXPECT_NEAR(ours[name] / our_total, share, 5 * std::sqrt(2 * share / their_total)) << name;
    EXPECT_GT(ours[name], 0) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(, NativeStockProgram, Values("redis", "perl", "sqlite3"),
                         [](const auto& info) { return info.param; });

class NativeAttach : public Test {
 protected:
  static std::unique_ptr<Child> StartVictim() {
    auto child = std::make_unique<Child>(Words{BuildPath("tests/stacks/stacks_victim"), "compute"});
    EXPECT_EQ(child->ReadLine(), "ready");
    return child;
  }
  void TearDown() override { EXPECT_EQ(victim_->Ask(""), "intact"); }

  Sandbox sandbox_;
  std::unique_ptr<Child> victim_ = StartVictim();
};

TEST_F(NativeAttach, LeavesAStoppedProcessStopped) {
  victim_->Stop();
  EXPECT_THAT(sandbox_.Tailfin({"attach", victim_->pid_text()}).err, HasSubstr("kill -CONT"));
  EXPECT_THAT(ProcFile(*victim_, "status"), HasSubstr("T (stopped)"));
  victim_->Signal(SIGCONT);
}

TEST_F(NativeAttach, CanBeRepeatedAndFromASecondInstall) {
  const Install second(sandbox_, false);
  const std::string pid = victim_->pid_text();
  sandbox_.MustRun({"attach", pid});
  EXPECT_THAT(sandbox_.Tailfin({"attach", pid, "--cpu", "7ms"}).err,
              AllOf(HasSubstr("now with your options"), HasSubstr("`tailfin detach " + pid)));
  ASSERT_SUCCEEDS(second.Tailfin({"attach", pid}));
  EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), HasSubstr("--cpu 7ms"));
  sandbox_.MustRun({"doctor", pid});

  const Sandbox elsewhere;
  const Outcome doctor = elsewhere.Tailfin({"doctor", pid});
  EXPECT_EQ(doctor.status, 3);
  EXPECT_THAT(doctor.out,
              HasSubstr("TAILFIN_HOME=" + fs::canonical(sandbox_.Path("home")).string()));
  sandbox_.MustRun({"detach", pid});
  elsewhere.MustRun({"doctor", pid});

  const Install third(elsewhere, false);
  ASSERT_SUCCEEDS(third.Tailfin({"attach", pid}));
  EXPECT_THAT(ProcFile(*victim_, "maps"), Not(HasSubstr(elsewhere.Path("lib"))));
  WaitUntil("the other daemon has samples", [&] {
    const std::string out = elsewhere.Path("out.tfin");
    return third.Tailfin({"dump", pid, "-o", out}).status == 0 &&
           !Recording::Load(out).OfType("jdk.ExecutionSample").empty();
  });
}

TEST_F(NativeAttach, DoesNoHarmIfItIsInterruptedOrKilledAtAnyMoment) {
  sandbox_.MustRun({"daemon", "start"});
  const auto start = std::chrono::steady_clock::now();
  sandbox_.MustRun({"attach", victim_->pid_text()});
  const auto usual = std::chrono::steady_clock::now() - start;
  std::mt19937 random(1);
  for (int round = 0; round < Scale("TAILFIN_TEST_INTERRUPTED_ATTACHES", 30); ++round) {
    ASSERT_EQ(victim_->Ask(""), "intact");
    victim_ = StartVictim();
    Child cli({BuildPath("bin/tailfin"), "attach", victim_->pid_text()}, sandbox_.Environment());
    std::this_thread::sleep_for(usual * (random() % 100) / 100);
    cli.Signal(round % 2 == 0 ? SIGKILL : SIGINT);
    cli.Finish();
    sandbox_.MustRun({"attach", victim_->pid_text()});
  }
}

TEST_F(NativeAttach, NamesSeccompWhereThatDeniesPtrace) {
  const Words confined = {BuildPath("tests/stacks/stacks_victim"), "denies-ptrace",
                          BuildPath("bin/tailfin")};
  const Outcome attach =
      RunCommand(confined + Words{"attach", victim_->pid_text()}, sandbox_.Environment());
  EXPECT_EQ(attach.status, 3);
  EXPECT_THAT(attach.err, AnyOf(HasSubstr("seccomp"), HasSubstr("ptrace_scope")));
  ASSERT_SUCCEEDS(RunCommand(confined + Words{"run", "-o", sandbox_.Path("out.tfin"), "--", "true"},
                             sandbox_.Environment()));
}

TEST_F(NativeAttach, NamesTheOwnerOfAnotherUsersProcess) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  const Outcome outcome = Install(sandbox_, true).Tailfin({"attach", victim_->pid_text()});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("user"));
}

}  // namespace
}  // namespace tailfin::testing
