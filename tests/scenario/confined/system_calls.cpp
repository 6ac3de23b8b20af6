#include "tests/scenario/confined/system_calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "common/base/error.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

std::istringstream OutputOf(const Words& command) {
  const Outcome outcome = RunCommand(command);
  if (outcome.status != 0) throw Error(command[0] + " failed: " + outcome.err);
  return std::istringstream(outcome.out);
}

const std::map<std::string, int>& NumbersByName() {
  static const auto numbers = [] {
    constexpr std::string_view kPrefix = "__NR_";
    std::map<std::string, int> found;
    auto macros = OutputOf({"gcc", "-E", "-dM", "-include", "asm/unistd.h", "-xc", "/dev/null"});
    for (std::string word; macros >> word;) {
      if (word.starts_with(kPrefix)) macros >> found[word.substr(kPrefix.size())];
    }
    return found;
  }();
  return numbers;
}

// Groups also have the calls of other processors, which are left out.
void AddCalls(const std::string& name, Calls& calls) {
  if (const auto call = NumbersByName().find(name); call != NumbersByName().end()) {
    calls.insert(call->second);
  }
  if (!name.starts_with('@')) return;
  auto lines = OutputOf({"systemd-analyze", "syscall-filter", name});
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (line != name) AddCalls(line, calls);
  }
}

}  // namespace

Calls CallsOfSystemd(const std::string& names) {
  Calls calls;
  std::istringstream words("@default " + names);
  for (std::string name; words >> name;) AddCalls(name, calls);
  return calls;
}

Words AllowingOnly(const Calls& calls) { return ReportingOthers(calls, "kill"); }

Words ReportingOthers(const Calls& calls, const std::string& report) {
  return {BuildPath("programs/filter_calls"), report, fmt::format("{}", fmt::join(calls, ","))};
}

std::vector<ReportedCall> ReadReport(const std::string& report) {
  std::vector<ReportedCall> calls;
  std::istringstream lines(ReadWholeFile(report).value());
  std::string thread;
  for (int number = 0; lines >> number && std::getline(lines.ignore(), thread);) {
    const auto known =
        std::ranges::find(NumbersByName(), number, &std::pair<const std::string, int>::second);
    calls.push_back(
        {known != NumbersByName().end() ? known->first : std::to_string(number), thread});
  }
  return calls;
}

}  // namespace tailfin::testing
