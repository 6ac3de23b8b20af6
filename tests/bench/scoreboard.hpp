// What the benchmarks share: timing, quantiles and one way to print a figure beside its target.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/process.hpp"

namespace tailfin::bench {

double Quantile(std::vector<double> values, double fraction);
inline double Median(const std::vector<double>& values) { return Quantile(values, 0.5); }

double WallSeconds(const std::function<void()>& work);
// The CPU time of a live process, all threads, to the nanosecond.
double CpuSeconds(pid_t pid);
// A line of /proc/PID/status such as "VmRSS", in MiB.
double StatusMiB(pid_t pid, const std::string& key);

// Gives the standard output; throws unless the status is 0.
std::string MustRun(const testing::Words& command, const testing::Words& environment = {});

void PrintHeading(const std::string& text);
// A figure that has no target.
void PrintFigure(const std::string& measure, double value, const std::string& unit);
// Our figure, the figure that it is held against, their ratio and the largest ratio allowed.
void PrintRatio(const std::string& measure, double ours, const std::string& unit,
                const std::string& peer, double theirs, double target);

}  // namespace tailfin::bench
