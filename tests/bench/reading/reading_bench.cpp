// summary, print and convert beside the JDK's `jfr`, on a recording that the JDK made.
// TAILFIN_BENCH_EVENTS sets its size. It needs 400 bytes of TMPDIR for each event.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using testing::Words;
using testing::operator+;

constexpr int kGrowth = 10;
constexpr double kMemoryLimitMiB = 256;

struct Cost {
  double seconds = 0;
  double cpu_seconds = 0;
  double peak_mib = 0;
};

// The output, which may be gigabytes, is thrown away.
Cost Run(Words command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  rusage usage{};
  int status = 0;
  const double seconds = WallSeconds([&] {
    const pid_t pid = fork();
    if (pid == 0) {
      const int nowhere = open("/dev/null", O_WRONLY);
      dup2(nowhere, STDOUT_FILENO);
      dup2(nowhere, STDERR_FILENO);
      execv(arguments[0], arguments.data());
      _exit(127);
    }
    if (pid < 0 || wait4(pid, &status, 0, &usage) < 0) status = -1;
  });
  if (status != 0) throw Error(fmt::format("`{}` failed", fmt::join(command, " ")));
  const auto in_seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  return {seconds, in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime),
          static_cast<double>(usage.ru_maxrss) / 1024};
}

double MedianMillis(const Words& command) {
  std::vector<double> times(5);
  for (double& time : times) time = Run(command).seconds * 1e3;
  return Median(times);
}

void Main() {
  const testing::Sandbox box;
  const int events = testing::Scale("TAILFIN_BENCH_EVENTS", 5'000'000);
  const std::string tailfin = testing::BuildPath("bin/tailfin");
  const std::string peer = testing::JdkTool("jfr");
  const std::string jfr = box.Path("x.jfr");
  const std::string tfin = box.Path("x.tfin");
  const auto record = [&](const std::string& name, int count) {
    MustRun({testing::JdkTool("java"), "-cp", testing::BuildPath("tests/jfr-programs.jar"),
             "JdkRecorder", "requests", box.Path(name + ".jfr"), std::to_string(count)});
    MustRun({tailfin, "convert", box.Path(name + ".jfr"), "-o", box.Path(name + ".tfin")});
  };
  record("x", events);

  PrintHeading(fmt::format("Reading {} events", events));
  const double their_summary = MedianMillis({peer, "summary", jfr});
  PrintRatio("summary of the .jfr", MedianMillis({tailfin, "summary", jfr}), "ms", "jfr summary",
             their_summary, 1);
  PrintRatio("summary of the .tfin", MedianMillis({tailfin, "summary", tfin}), "ms", "jfr summary",
             their_summary, 0.1);
  const double their_print = Run({peer, "print", "--json", jfr}).seconds;
  for (const auto& [name, file] : {std::pair(".jfr", jfr), std::pair(".tfin", tfin)}) {
    PrintRatio(fmt::format("print --json of the {}", name),
               Run({tailfin, "print", "--json", file}).seconds, "s", "jfr print --json",
               their_print, 0.1);
  }

  const Cost alone = Run({tailfin, "convert", tfin, "-o", box.Path("y.tfin")});
  const Cost joined = Run({tailfin, "convert", tfin, tfin, "-o", box.Path("y.tfin")});
  PrintRatio("convert of two dumps that are the same", joined.cpu_seconds, "s", "one",
             alone.cpu_seconds, 4);
  PrintRatio("the same, memory", joined.peak_mib, "MiB", "limit", kMemoryLimitMiB, 1);

  PrintHeading(fmt::format("Reading {} times as many", kGrowth));
  record("long", kGrowth * events);
  for (const auto& [name, file, other] :
       {std::tuple(".jfr", jfr, "y.tfin"), std::tuple(".tfin", tfin, "y.jfr")}) {
    const std::string long_file = box.Path(std::string("long") + name);
    for (const Words& verb :
         {Words{"summary"}, Words{"print", "--json"}, Words{"convert", "-o", box.Path(other)}}) {
      const Cost small = Run(Words{tailfin} + verb + Words{file});
      const Cost large = Run(Words{tailfin} + verb + Words{long_file});
      const std::string measure = fmt::format("{} of the {}", verb[0], name);
      PrintRatio(measure + ", CPU", large.cpu_seconds, "s", "once over", small.cpu_seconds,
                 1.2 * kGrowth);
      PrintRatio(measure + ", memory", large.peak_mib, "MiB", "limit", kMemoryLimitMiB, 1);
    }
    std::filesystem::remove(long_file);
  }
}

}  // namespace
}  // namespace tailfin::bench

int main() try { tailfin::bench::Main(); } catch (const std::exception& error) {
  fputs(error.what(), stderr);
  return 1;
}
