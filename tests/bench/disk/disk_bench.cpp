// Bytes on disk, beside JFR's file through zstd -3. Arguments choose parts: requests, javac.
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "tests/bench/json_number.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace testing;

constexpr const char* kPeer = "JFR through zstd -3";
constexpr double kTarget = 0.5;

double SizeOf(const std::string& path) {
  return static_cast<double>(std::filesystem::file_size(path));
}

double CompressedSize(const std::string& path) {
  MustRun({"zstd", "-3", "-q", path});
  return SizeOf(path + ".zst");
}

// As the JDK counts them.
double CountEvents(const std::string& jfr_file, const std::string& name_prefix) {
  std::istringstream summary(MustRun({JdkTool("jfr"), "summary", jfr_file}));
  double events = 0;
  for (std::string word; summary >> word;) {
    if (word.starts_with(name_prefix) && summary >> word) events += std::stod(word);
  }
  return events;
}

// Once everything is on disk, and also in ours.jfr.
double RepositoryBytes(const Sandbox& sandbox) {
  sleep(3);  // The daemon repacks within a second, but not what a dump has asked for.
  sandbox.MustRun({"dump", "--all", "-o", sandbox.Path("ours.jfr")});
  const std::string list = sandbox.MustRun({"ls", "--json"});
  if (JsonNumber(list, "dropped") != 0) throw Error("the workload dropped events");
  return JsonNumber(list, "bytes");
}

void MeasureRequests() {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start"});
  Child requests({BuildPath("programs/requests")},
                 sandbox.Environment() + Words{"TAILFIN_SETTINGS=--cpu off --on-full wait"});
  const double events = std::stod(requests.Ask("serve"));
  requests.Finish();

  const std::string peer = sandbox.Path("peer.jfr");
  MustRun({JdkTool("java"), SourcePath("tests/bench/disk/JfrRequests.java"), peer});
  PrintHeading("Bytes per event, for jittery requests");
  PrintRatio("in the daemon's repository", RepositoryBytes(sandbox) / events, "B", kPeer,
             CompressedSize(peer) / CountEvents(peer, "JfrRequests$"), kTarget);
}

// What the agent records by default: samples every 10 ms with whole stacks, and the JVM's figures.
std::string JfrOptions(const Sandbox& sandbox, const std::string& file) {
  std::string options =
      "-J-XX:FlightRecorderOptions=stackdepth=2048,repository=" + sandbox.Path("") +
      " -J-XX:StartFlightRecording=settings=none,filename=" + file;
  for (const char* name : {"GarbageCollection", "YoungGarbageCollection", "OldGarbageCollection",
                           "GCPhasePause", "GCHeapSummary", "ThreadStart", "ThreadEnd"}) {
    options += fmt::format(",+jdk.{}#enabled=true", name);
  }
  for (const auto& [name, period] : {std::pair("ExecutionSample", "10ms"),
                                     {"ClassLoadingStatistics", "1s"},
                                     {"CompilerStatistics", "1s"},
                                     {"CPULoad", "1s"}}) {
    options += fmt::format(",+jdk.{0}#enabled=true,+jdk.{0}#period={1}", name, period);
  }
  return options;
}

// Both record the same javac, in one chunk. JFR samples only Java threads, so Tailfin is held to
// the main one. JFR also gives up on more samples, so the sizes are per sample.
void MeasureJavac() {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start", "--rotate", "1h"});
  const std::string peer = sandbox.Path("peer.jfr");
  MustRun({SourcePath("tests/programs/java/compile-jdk.sh"), sandbox.Path("javac"), "java.base"},
          sandbox.Environment() +
              Words{fmt::format("JAVAC_OPTIONS=-J-agentpath:{}=threads=main {}",
                                BuildPath("lib/libtailfin.so"), JfrOptions(sandbox, peer))});
  const double repository = RepositoryBytes(sandbox);
  sandbox.MustRun({"dump", "--all", "-o", sandbox.Path("ours.tfin")});
  sandbox.MustRun({"convert", peer, "-o", sandbox.Path("peer.tfin")});
  const double samples = CountEvents(sandbox.Path("ours.jfr"), "jdk.ExecutionSample");
  const double peer_samples = CountEvents(peer, "jdk.ExecutionSample");
  const double peer_bytes = CompressedSize(peer) / peer_samples;

  PrintHeading(fmt::format("Bytes per sample, for javac: {} of Tailfin's and {} of JFR's", samples,
                           peer_samples));
  PrintRatio("in the daemon's repository", repository / samples, "B", kPeer, peer_bytes, kTarget);
  PrintRatio("in a dump", SizeOf(sandbox.Path("ours.tfin")) / samples, "B", kPeer, peer_bytes,
             kTarget);
  PrintRatio("JFR's own recording as .tfin", SizeOf(sandbox.Path("peer.tfin")) / peer_samples, "B",
             kPeer, peer_bytes, kTarget);
}

}  // namespace
}  // namespace tailfin::bench

int main(int argc, char** argv) try {
  using namespace tailfin::bench;
  const std::set<std::string> chosen(argv + 1, argv + argc);
  if (chosen.empty() || chosen.contains("requests")) MeasureRequests();
  if (chosen.empty() || chosen.contains("javac")) MeasureJavac();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
