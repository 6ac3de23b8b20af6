// What profiles cost a warmed-up javac, and how close the sampled ones come to the exact one. The
// JVMs take turns at compiling one module, so that all meet the same machine. Arguments choose
// parts: every, hot.
#include <fmt/core.h>

#include <list>
#include <map>
#include <set>

#include "format/tfin/reader.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"
#include "tools/analysis/code_counts.hpp"

namespace tailfin::bench {
namespace {

using analysis::CodeCounts;
using testing::BuildPath;
using testing::Child;
using testing::Sandbox;
using testing::Scale;
using testing::Words;
using testing::operator+;

constexpr const char* kModule = "java.logging";
constexpr const char* kCompiler = "com.sun.tools.*,com.sun.source.*";

using Weights = std::map<std::string, double>;
using ByMethod = std::map<std::string, Weights>;
using Profile = std::map<std::string, ByMethod>;  // By the kind of count.

Profile Flatten(const CodeCounts& counts) {
  Profile profile;
  const auto at = [&](const char* kind, const CodeCounts::Place& place,
                      const std::string& outcome) -> double& {
    return profile[kind][counts.names[place.method] + counts.names[place.descriptor]]
                  [fmt::format("{} {}", place.bci, outcome)];
  };
  for (const auto& [place, branch] : counts.branches) {
    at("branches", place, "taken") += branch.taken.value;
    at("branches", place, "not taken") += branch.not_taken.value;
  }
  for (const auto& [place, site] : counts.type_sites) {
    at("types", place, "null") += site.nulls.value;
    at("types", place, "other") += site.others.value;
    for (const auto& [names, count] : site.classes) {
      // Lambdas are numbered as they are made, which differs from run to run.
      const std::string& name = counts.names[names.second];
      at("types", place, name.substr(0, name.find("$$Lambda"))) += count.value;
    }
  }
  for (const auto& [edge, count] : counts.calls) {
    profile["call edges"][counts.names[edge.caller]]
           [fmt::format("{} {}", edge.line, counts.names[edge.callee])] += count.value;
  }
  return profile;
}

double Total(const Weights& weights) {
  double total = 0;
  for (const auto& [key, weight] : weights) total += weight;
  return total;
}

Weights Merge(const ByMethod& methods) {
  Weights all;
  for (const auto& [method, weights] : methods) {
    for (const auto& [key, weight] : weights) all[fmt::format("{} {}", method, key)] = weight;
  }
  return all;
}

// The sum, over all counters, of the smaller of its shares in the two profiles.
double Overlap(const Weights& exact, const Weights& sampled) {
  const double exact_total = Total(exact);
  const double sampled_total = Total(sampled);
  double overlap = 0;
  for (const auto& [key, weight] : sampled) {
    if (weight == 0 || !exact.contains(key)) continue;
    overlap += std::min(exact.at(key) / exact_total, weight / sampled_total);
  }
  return overlap;
}

void PrintOverlap(const std::string& measure, double overlap) {
  PrintFigure(measure, 100 * overlap,
              fmt::format("%     at least 95: {}", overlap >= 0.95 ? "met" : "MISSED"));
}

// Partial counts compare only within a method. Each method weighs what it does in the exact
// profile.
void PrintOverlapWithinMethods(const std::string& measure, const ByMethod& exact,
                               const ByMethod& partial) {
  double covered = 0;
  double overlap = 0;
  for (const auto& [method, weights] : partial) {
    if (!exact.contains(method)) continue;
    covered += Total(exact.at(method));
    overlap += Total(exact.at(method)) * Overlap(exact.at(method), weights);
  }
  PrintOverlap(measure, covered > 0 ? overlap / covered : 0);
  PrintFigure("  share of all that is in its methods", 100 * covered / Total(Merge(exact)), "%");
}

class ProfileBench {
 public:
  ProfileBench() {
    sandbox_.MustRun({"daemon", "start"});
    MustRun(
        {testing::SourcePath("tests/programs/java/compile-jdk.sh"), sandbox_.Path("work"), kModule},
        {"UNPACK_ONLY=1"});
  }

  void Every() {
    const Jvm& plain = Start("--profile off");
    const Jvm& exact = Start(fmt::format("--profile {}", kCompiler));
    const Jvm& sampled = Start(fmt::format("--profile {} --every 100", kCompiler));
    Compile(warm_up_);
    const std::string warm = std::to_string(model::Now());
    Compile(rounds_);

    PrintFigure("without a profile, a compilation takes", 1000 * Median(plain.thread_seconds),
                "ms");
    PrintRatio("every 100: CPU added", Added(sampled, plain), "%", "exact", Added(exact, plain),
               0.5);
    Profile estimate = Load(sampled, {"--from", warm});
    for (const auto& [kind, methods] : Load(exact, {"--from", warm})) {
      PrintOverlap("every 100: overlap of " + kind, Overlap(Merge(methods), Merge(estimate[kind])));
    }
  }

  // The budget holds in the long run. A JVM that is asked late pays for its first round here.
  void Hot() {
    const Jvm& plain = Start("--profile off");
    const Jvm& early = Start("--profile hot");
    const Jvm& late = Start("--profile off");
    Compile(warm_up_);
    PrintFigure("hot from the start: CPU added to the warm-up", Added(early, plain), "%");
    PrintFigure("  between two JVMs without a profile", Added(late, plain), "%");
    sandbox_.MustRun({"set", late.child.pid_text(), "--profile", "hot"});
    Compile(rounds_);
    PrintRatio("hot from the start: CPU added", Added(early, plain), "%", "the limit", 3, 1);
    PrintRatio("hot once warm: CPU added", Added(late, plain), "%", "the limit", 3, 1);
    PrintFigure("  which is", late.process_seconds - plain.process_seconds, "s");

    sandbox_.MustRun({"set", plain.child.pid_text(), "--profile", kCompiler});
    Compile(1);
    const Profile truth = Load(plain, {});
    for (const auto& [name, jvm] : {std::pair("from the start", &early), {"once warm", &late}}) {
      Profile partial = Load(*jvm, {});
      for (const auto& [kind, methods] : truth) {
        PrintOverlapWithinMethods(fmt::format("hot {}: overlap of {}", name, kind), methods,
                                  partial[kind]);
      }
    }
  }

 private:
  struct Jvm {
    Jvm(const Words& command, const Words& environment) : child(command, environment) {}

    Child child;
    // Of the last call of Compile. The first includes the JIT and the collector.
    double process_seconds = 0;
    std::vector<double> thread_seconds;
  };

  Jvm& Start(const std::string& settings) {
    const Words java{"env",
                     "-C",
                     sandbox_.Path("work"),
                     testing::JdkTool("java"),
                     "-XX:+UseSerialGC",
                     "-Xms256m",
                     "-agentpath:" + BuildPath("lib/libtailfin.so"),
                     "-cp",
                     BuildPath("tests/profiled.jar"),
                     "profiled.Compiler"};
    const Words javac{"-d",
                      "classes",
                      "-nowarn",
                      "-XDsuppressNotes",
                      "-proc:none",
                      "--patch-module",
                      fmt::format("{0}=sources/{0}", kModule),
                      "@files.txt"};
    return jvms_.emplace_back(java + javac,
                              sandbox_.Environment() + Words{"TAILFIN_SETTINGS=" + settings});
  }

  void Compile(int rounds) {
    for (Jvm& jvm : jvms_) {
      jvm.process_seconds = -CpuSeconds(jvm.child.pid());
      jvm.thread_seconds.clear();
    }
    for (int round = 0; round < rounds; ++round) {
      for (Jvm& jvm : jvms_) jvm.thread_seconds.push_back(std::stod(jvm.child.Ask("")));
    }
    for (Jvm& jvm : jvms_) jvm.process_seconds += CpuSeconds(jvm.child.pid());
  }

  static double Added(const Jvm& jvm, const Jvm& plain) {
    return 100 * (jvm.process_seconds / plain.process_seconds - 1);
  }

  Profile Load(const Jvm& jvm, const Words& window) const {
    const std::string path = sandbox_.Path("profile.tfin");
    sandbox_.MustRun(Words{"dump", jvm.child.pid_text(), "-o", path} + window);
    const File file = File::Open(path);
    CodeCounts counts;
    tfin::Read(file, file.Size(), {}, counts);
    return Flatten(counts);
  }

  const int warm_up_ = Scale("TAILFIN_BENCH_PROFILE_WARM_UP", 100);
  const int rounds_ = Scale("TAILFIN_BENCH_PROFILE_ROUNDS", 100);
  Sandbox sandbox_;
  std::list<Jvm> jvms_;
};

}  // namespace
}  // namespace tailfin::bench

int main(int argc, char** argv) try {
  using namespace tailfin;
  bench::PrintHeading(fmt::format("Profiles of warmed-up javac, on JDK {}", testing::JdkVersion()));
  const std::set<std::string> chosen(argv + 1, argv + argc);
  if (chosen.empty() || chosen.contains("every")) bench::ProfileBench().Every();
  if (chosen.empty() || chosen.contains("hot")) bench::ProfileBench().Hot();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
