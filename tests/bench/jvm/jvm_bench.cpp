// What recording a JVM costs, beside JFR, and beside async-profiler if TAILFIN_BENCH_ASYNC_PROFILER
// names its folder. Arguments choose parts: start, attach, idle, javac, overhead.
#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>

#include <filesystem>
#include <list>
#include <map>
#include <set>

#include "common/base/error.hpp"
#include "tests/bench/estimate.hpp"
#include "tests/bench/jvm/async_profiler.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using testing::BuildPath;
using testing::Child;
using testing::JdkTool;
using testing::Sandbox;
using testing::Scale;
using testing::Words;
using testing::operator+;

using Series = std::map<std::string, std::vector<double>>;

constexpr int kSettlingMicroseconds = 150'000;

std::string AgentOption() { return "-agentpath:" + BuildPath("lib/libtailfin.so"); }

double Milliseconds(const std::function<void()>& work) { return 1000 * WallSeconds(work); }

class JvmBench {
 public:
  JvmBench() {
    sandbox_.MustRun({"daemon", "start"});
    const std::string status = sandbox_.MustRun({"daemon", "status", "--json"});
    daemon_ = std::stoi(status.substr(status.find(':', status.find("\"pid\"")) + 1));
  }

  void Start() {
    std::map<std::string, Words> ways{
        {"plain", {}}, {"ours", {AgentOption()}}, {"jfr", {"-XX:StartFlightRecording"}}};
    for (const AsyncProfiler& peer : peers_) ways[peer.name()] = {peer.AgentOption()};
    Series time, memory;
    for (int round = 0; round < Scale("TAILFIN_BENCH_START_ROUNDS", 21); ++round) {
      std::map<std::string, std::unique_ptr<Child>> jvms;
      for (const auto& [name, options] : ways) {
        time[name].push_back(Milliseconds(
            [&, &name = name, &options = options] { jvms[name] = StartIdle(options); }));
        usleep(kSettlingMicroseconds);
      }
      for (const auto& [name, jvm] : jvms) memory[name].push_back(StatusMiB(jvm->pid(), "VmRSS"));
      for (const auto& [name, jvm] : jvms) jvm->Finish();
    }
    const auto added = [](Series& series, const std::string& name) {
      return Median(series[name]) - Median(series["plain"]);
    };
    PrintRatio("added start-up time", added(time, "ours"), "ms", "JFR", added(time, "jfr"), 0.1);
    PrintRatio("added memory", added(memory, "ours"), "MiB", "JFR", added(memory, "jfr"), 0.25);
    for (const AsyncProfiler& peer : peers_) {
      const std::string name = peer.name();
      PrintRatio("added start-up time", added(time, "ours"), "ms", name, added(time, name), 0.3);
      PrintRatio("added memory", added(memory, "ours"), "MiB", name, added(memory, name), 0.3);
    }
  }

  // The whole command, each time on a JVM that nobody has attached to.
  void Attach() {
    Series time;
    for (int round = 0; round < Scale("TAILFIN_BENCH_ATTACH_ROUNDS", 11); ++round) {
      const auto measure = [&](const std::string& name, const auto& attach) {
        const auto jvm = StartIdle({});
        usleep(kSettlingMicroseconds);
        time[name].push_back(attach(*jvm));
        jvm->Finish();
      };
      measure("ours", [&](const Child& jvm) { return Tailfin({"attach", jvm.pid_text()}); });
      measure("jfr", [](const Child& jvm) { return Jcmd(jvm, {"JFR.start"}); });
      for (const AsyncProfiler& peer : peers_) {
        measure(peer.name(), [&](const Child& jvm) {
          return Milliseconds([&] { MustRun(peer.AttachCommand(jvm.pid_text())); });
        });
      }
    }
    const double ours = Median(time["ours"]);
    PrintRatio("attach", ours, "ms", "jcmd JFR.start", Median(time["jfr"]), 0.15);
    for (const AsyncProfiler& peer : peers_) {
      PrintRatio("attach", ours, "ms", peer.name(), Median(time[peer.name()]), 0.3);
    }
  }

  void Idle() {
    Series time;
    for (int round = 0; round < 5; ++round) {
      const auto ours = StartIdle({});
      const auto theirs = StartIdle({});
      Tailfin({"attach", ours->pid_text()});
      Jcmd(*theirs, {"JFR.start", "name=r"});
      time["ours"].push_back(Dump(*ours, ".jfr"));
      time["theirs"].push_back(JfrDump(*theirs));
      theirs->Finish();
    }
    PrintRatio("dump of an idle JVM", Median(time["ours"]), "ms", "jcmd JFR.dump",
               Median(time["theirs"]), 0.25);

    std::vector<std::unique_ptr<Child>> jvms(10);
    for (auto& jvm : jvms) jvm = StartIdle({AgentOption()});
    sleep(3);
    const double before = CpuSeconds(daemon_);
    const double seconds = WallSeconds([] { sleep(10); });
    const double percent = 100 * (CpuSeconds(daemon_) - before) / seconds;
    PrintRatio("daemon with ten idle JVMs: CPU", percent, "%", "the limit", 0.5, 1);
    PrintRatio("daemon with ten idle JVMs: memory", StatusMiB(daemon_, "VmRSS"), "MiB", "the limit",
               64, 1);
  }

  // Both record the same javac, which goes on working during the dumps.
  void Javac() {
    const int seconds = Scale("TAILFIN_BENCH_JAVAC_SECONDS", 60);
    MustRun(Compile("all", {}), {"UNPACK_ONLY=1", JavaHome()});
    // On one core it has work for well over a minute.
    Child javac(Pinned(0) + Compile("all", {}),
                JavacEnvironment(fmt::format("-J{} -J-XX:StartFlightRecording=name=r -J{}",
                                             AgentOption(), TemporaryOption())));
    sleep(seconds);
    Series time;
    for (int round = 0; round < 5; ++round) {
      time[".jfr"].push_back(Dump(javac, ".jfr"));
      time[".tfin"].push_back(Dump(javac, ".tfin"));
      time["theirs"].push_back(JfrDump(javac));
    }
    for (const char* extension : {".tfin", ".jfr"}) {
      PrintRatio(fmt::format("dump of {} s of javac as {}", seconds, extension),
                 Median(time[extension]), "ms", "jcmd JFR.dump", Median(time["theirs"]), 0.25);
    }
  }

  // Two runs of javac differ by several percent. So the recorded and the plain one take turns on
  // one core, where the machine's noise hits both alike, and -Xbatch makes both compile alike.
  void Overhead() {
    const std::string alike = "-J-Xbatch -J-XX:+UseSerialGC -J-Xms256m";
    const Words module{"java.naming"};
    constexpr int kCores = 2;
    for (int slot = 0; slot < 2 * kCores; ++slot) {
      MustRun(Compile(std::to_string(slot), module), {"UNPACK_ONLY=1", JavaHome()});
    }
    std::vector<double> percents;
    double plain_total = 0;
    const double daemon_before = CpuSeconds(daemon_);
    for (int round = 0; round < Scale("TAILFIN_BENCH_JAVAC_ROUNDS", 3); ++round) {
      // Slots 0 and 1 share a core. The recorded one starts first in every other pair.
      const auto is_recorded = [&](int slot) { return (slot + slot / 2 + round) % 2 == 0; };
      std::list<Child> compilers;
      for (int slot = 0; slot < 2 * kCores; ++slot) {
        compilers.emplace_back(
            Pinned(slot / 2) + Compile(std::to_string(slot), module),
            JavacEnvironment(is_recorded(slot) ? alike + " -J" + AgentOption() : alike));
      }
      for (int core = 0; core < kCores; ++core) {
        double plain = FinishFirst(compilers);
        double recorded = FinishFirst(compilers);
        if (is_recorded(2 * core)) std::swap(plain, recorded);
        percents.push_back(100 * (recorded / plain - 1));
        plain_total += plain;
      }
    }
    const auto [agent, error] = MeanOf(percents);
    const double daemon = 100 * (CpuSeconds(daemon_) - daemon_before) / plain_total;
    PrintFigure("CPU added to javac, in its process", agent, "%");
    PrintFigure("  standard error", error, "%");
    PrintFigure("CPU added to javac, in the daemon", daemon, "%");
    PrintRatio("CPU added to javac", agent + daemon, "%", "the limit", 1, 1);
  }

 private:
  // JFR keeps its chunks there.
  std::string TemporaryOption() const { return "-Djava.io.tmpdir=" + sandbox_.Path(""); }

  std::unique_ptr<Child> StartIdle(const Words& options) const {
    auto jvm =
        std::make_unique<Child>(Words{JdkTool("java"), TemporaryOption()} + options +
                                    Words{"-cp", BuildPath("tests/programs.jar"), "programs.Idle"},
                                sandbox_.Environment());
    while (jvm->ReadLine() != "ready") {
    }
    return jvm;
  }

  double Tailfin(const Words& arguments) const {
    return Milliseconds([&] { sandbox_.MustRun(arguments); });
  }
  double Dump(const Child& jvm, const std::string& extension) const {
    return Tailfin({"dump", jvm.pid_text(), "-o", sandbox_.Path("ours" + extension)});
  }
  static double Jcmd(const Child& jvm, const Words& arguments) {
    return Milliseconds([&] { MustRun(Words{JdkTool("jcmd"), jvm.pid_text()} + arguments); });
  }
  double JfrDump(const Child& jvm) const {
    return Jcmd(jvm, {"JFR.dump", "name=r", "filename=" + sandbox_.Path("theirs.jfr")});
  }

  static std::string JavaHome() {
    return "JAVA_HOME=" + std::filesystem::path(JdkTool("")).parent_path().parent_path().string();
  }
  Words JavacEnvironment(const std::string& options) const {
    return sandbox_.Environment() + Words{JavaHome(), "JAVAC_OPTIONS=" + options};
  }
  Words Compile(const std::string& folder, const Words& modules) const {
    return Words{testing::SourcePath("tests/programs/java/compile-jdk.sh"), sandbox_.Path(folder)} +
           modules;
  }

  // Runs a command on one of the cores that we may use.
  static Words Pinned(int index) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    index %= CPU_COUNT(&allowed);
    int core = 0;
    while (!CPU_ISSET(core, &allowed) || index-- > 0) ++core;
    return {"taskset", "-c", std::to_string(core)};
  }

  // Gives the CPU time that it used.
  static double FinishFirst(std::list<Child>& children) {
    const auto reaped_seconds = [] {
      rusage usage{};
      getrusage(RUSAGE_CHILDREN, &usage);
      return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
             static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
    };
    const double before = reaped_seconds();
    const testing::Outcome outcome = children.front().Finish();
    if (outcome.status != 0) throw Error("javac failed: " + outcome.err);
    children.pop_front();
    return reaped_seconds() - before;
  }

  Sandbox sandbox_;
  const std::vector<AsyncProfiler> peers_ = AsyncProfiler::FindAll(sandbox_.Path(""));
  pid_t daemon_ = 0;
};

}  // namespace
}  // namespace tailfin::bench

int main(int argc, char** argv) try {
  using tailfin::bench::JvmBench;
  const std::set<std::string> chosen(argv + 1, argv + argc);
  tailfin::bench::PrintHeading(fmt::format("JVM, on JDK {}", tailfin::testing::JdkVersion()));
  for (const auto& [name, part] : {std::pair("start", &JvmBench::Start),
                                   {"attach", &JvmBench::Attach},
                                   {"idle", &JvmBench::Idle},
                                   {"javac", &JvmBench::Javac},
                                   {"overhead", &JvmBench::Overhead}}) {
    if (chosen.empty() || chosen.contains(name)) (JvmBench().*part)();
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
