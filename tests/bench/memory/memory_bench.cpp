// What the native hooks add to a call, in CPU time of the calling thread, with 100 MB alive.
#include <utility>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace tailfin::testing;

constexpr int kRounds = 15;

class Subject {
 public:
  // All have the agent, so that only the hooks differ.
  Subject(const Sandbox& sandbox, const std::string& settings, const std::string& jemalloc = "")
      : child_({BuildPath("tests/memory_subject")},
               sandbox.Environment() +
                   Words{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so") + " libjemalloc.so.2",
                         "TAILFIN_SETTINGS=cpu=off," + settings, "MALLOC_CONF=" + jemalloc}) {
    child_.ReadLine();
    child_.Ask("leak");
  }

  void Time(const std::string& what) { times_.push_back(std::stod(child_.Ask("time " + what))); }
  double TakeMedian() { return Median(std::exchange(times_, {})); }
  std::string pid() const { return child_.pid_text(); }

 private:
  Child child_;
  std::vector<double> times_;
};

void Run() {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start"});
  Subject plain(sandbox, "alloc=off");
  Subject peer(sandbox, "alloc=off", "prof:true,lg_prof_sample:19,abort_conf:true");
  Subject sampled(sandbox, "alloc=512k,lock=10ms");
  Subject watched(sandbox, "alloc=512k,leaks=on");
  for (int round = 0; round < kRounds; ++round) {
    for (Subject* subject : {&plain, &peer, &sampled, &watched}) subject->Time("malloc");
  }
  const double unhooked = plain.TakeMedian();
  PrintHeading("Sampling native allocation and locks");
  PrintFigure("malloc and free of 128 bytes in jemalloc", unhooked, "ns");
  PrintFigure("added by --alloc", sampled.TakeMedian() - unhooked, "ns");
  PrintFigure("added by --alloc --leaks", watched.TakeMedian() - unhooked, "ns");
  PrintFigure("added by jemalloc's built-in profiler", peer.TakeMedian() - unhooked, "ns");

  for (int round = 0; round < kRounds; ++round) {
    for (Subject* subject : {&plain, &sampled}) subject->Time("lock");
  }
  const double unhooked_lock = plain.TakeMedian();
  PrintFigure("lock and unlock of a free mutex", unhooked_lock, "ns");
  PrintFigure("added by --lock", sampled.TakeMedian() - unhooked_lock, "ns");

  sandbox.MustRun({"dump", watched.pid(), "-o", sandbox.Path("dump.tfin")});
  sandbox.MustRun({"check", sandbox.Path("dump.tfin"), "--fail-if", "dropped > 0", "alloc < 1G"});
}

}  // namespace
}  // namespace tailfin::bench

int main() { tailfin::bench::Run(); }
