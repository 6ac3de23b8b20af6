// What tracing adds to a call of a plain binary, in CPU time of the calling thread.
#include <fmt/core.h>

#include <stdexcept>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace tailfin::testing;

constexpr int kRounds = 9;
constexpr int kCalls = 500'000;

double NanosPerCall(Child& subject, int calls = kCalls) {
  return std::stod(subject.Ask(fmt::format("time {}", calls))) / calls;
}

void ExpectCalls(const std::string& report, const std::string& tool) {
  if (report.find(std::to_string(kRounds * kCalls)) == std::string::npos) {
    throw std::runtime_error(tool + " has not recorded every call:\n" + report);
  }
}

void Run() {
  const Sandbox sandbox;
  const std::string program = BuildPath("tests/native_trace/subject");
  const std::string peer_data = sandbox.Path("uftrace.data");
  Child plain({program});
  Child peer(
      {"uftrace", "record", "--no-libcall", "--no-event", "-P", "^mix$", "-d", peer_data, program});
  Child ours({BuildPath("bin/tailfin"), "run", "--trace", "mix", "--on-full", "wait", "-o",
              sandbox.Path("run.tfin"), "--", program});
  std::vector<double> untraced, with_peer, with_ours;
  for (int round = 0; round < kRounds; ++round) {
    untraced.push_back(NanosPerCall(plain));
    with_peer.push_back(NanosPerCall(peer));
    with_ours.push_back(NanosPerCall(ours));
  }
  peer.Finish();
  ours.Finish();
  ExpectCalls(MustRun({"uftrace", "report", "--no-pager", "-d", peer_data}), "uftrace");
  ExpectCalls(sandbox.MustRun({"summary", sandbox.Path("run.tfin"), "--json"}), "Tailfin");
  PrintHeading("Tracing a native function");
  PrintRatio("traced call", Median(with_ours) - Median(untraced), "ns", "uftrace",
             Median(with_peer) - Median(untraced), 0.35);

  Child subject({program});
  const std::string pid = subject.pid_text();
  NanosPerCall(subject);
  sandbox.MustRun({"attach", pid, "--on-full", "wait", "--cpu", "off"});
  for (const std::string option : {"--values", "--callers"}) {
    sandbox.MustRun({"set", pid, "--trace", "mix", option});
    PrintFigure("traced call with " + option, NanosPerCall(subject) - Median(untraced), "ns");
    sandbox.MustRun({"set", pid, "--trace", "off", option + "=off"});
  }
  std::vector<double> before, after;
  for (int round = 0; round < 3 * kRounds; ++round) {
    before.push_back(NanosPerCall(plain, 20 * kCalls));
    after.push_back(NanosPerCall(subject, 20 * kCalls));
  }
  PrintRatio("call after its trace is removed", Median(after), "ns", "never traced", Median(before),
             1.03);
}

}  // namespace
}  // namespace tailfin::bench

int main() try { tailfin::bench::Run(); } catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
