#include "tests/bench/scoreboard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "common/base/error.hpp"

namespace tailfin::bench {

double Quantile(std::vector<double> values, double fraction) {
  if (values.empty()) throw Error("nothing was measured");
  std::sort(values.begin(), values.end());
  return values[std::min(values.size() - 1, static_cast<size_t>(fraction * values.size()))];
}

double WallSeconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double CpuSeconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw Error(fmt::format("process {} has ended", pid));
  }
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double StatusMiB(pid_t pid, const std::string& key) {
  const std::string status = ReadWholeFile(fmt::format("/proc/{}/status", pid)).value();
  return std::stod(status.substr(status.find(key + ':') + key.size() + 1)) / 1024;
}

std::string MustRun(const testing::Words& command, const testing::Words& environment) {
  testing::Outcome outcome = testing::RunCommand(command, environment);
  if (outcome.status != 0) {
    throw Error(fmt::format("`{}` gave status {}: {}{}", fmt::join(command, " "), outcome.status,
                            outcome.out, outcome.err));
  }
  return std::move(outcome.out);
}

void PrintHeading(const std::string& text) { fmt::print("\n{}\n", text); }

void PrintFigure(const std::string& measure, double value, const std::string& unit) {
  fmt::print("  {:<44} {:>9.2f} {}\n", measure, value, unit);
  fflush(stdout);
}

void PrintRatio(const std::string& measure, double ours, const std::string& unit,
                const std::string& peer, double theirs, double target) {
  const double ratio = ours / theirs;
  fmt::print("  {:<44} {:>9.2f} {:<5} {:.3f} x {} ({:.2f}); at most {}: {}\n", measure, ours, unit,
             ratio, peer, theirs, target, ratio <= target ? "met" : "MISSED");
  fflush(stdout);
}

}  // namespace tailfin::bench
