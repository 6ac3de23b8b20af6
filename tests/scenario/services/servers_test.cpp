// A real server, through the changes that it makes to its own processes.
#include <fmt/core.h>

#include <csignal>
#include <fstream>
#include <set>

#include "common/process/procfs.hpp"
#include "tests/scenario/services/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class Nginx : public Services {
 protected:
  pid_t Master() const { return std::stoi(ReadWholeFile(Path("nginx.pid")).value_or("") + " 0"); }
  // The one worker that is not among the earlier ones.
  pid_t AwaitWorker(const std::set<pid_t>& earlier) const {
    pid_t worker = 0;
    WaitUntil("there is a new worker", [&] {
      const pid_t master = Master();
      for (const pid_t child : master != 0 ? ListChildren(master) : std::vector<pid_t>()) {
        const std::string title =
            ReadWholeFile(fmt::format("/proc/{}/cmdline", child)).value_or("");
        if (!earlier.contains(child) && title.starts_with("nginx: worker")) worker = child;
      }
      return worker != 0;
    });
    return worker;
  }
  void LoadUntilUsed(pid_t worker, double millis) const {
    WaitUntil("the worker has had work", [&] {
      RunCommand({"curl", "-s", "--compressed", "-o", "/dev/null", "--unix-socket", Path("socket"),
                  "http://localhost/page"});
      return CpuMillisOf(worker) >= millis;
    });
  }
};

TEST_F(Nginx, IsRecordedThroughAReloadAndAnUpgradeOfItsBinary) {
  {
    std::ofstream page(Path("page"));
    for (int64_t line = 0; line < 100'000; ++line) page << line * line << '\n';
  }
  std::ofstream(Path("nginx.conf")) << fmt::format(
      "pid {0}nginx.pid; error_log {0}error.log; events {{}} http {{ access_log off; gzip on; "
      "gzip_types *; gzip_comp_level 9; client_body_temp_path {0}; proxy_temp_path {0}; "
      "fastcgi_temp_path {0}; uwsgi_temp_path {0}; scgi_temp_path {0}; "
      "server {{ listen unix:{0}socket; root {0}; }} }}",
      Path(""));
  const Outcome start =
      RunCommand({"/usr/sbin/nginx", "-e", Path("error.log"), "-c", Path("nginx.conf")});
  ASSERT_EQ(start.status, 0) << start;
  const pid_t first = AwaitWorker({}), old_master = Master();
  MustRun({"attach", "--tree", std::to_string(old_master)});

  kill(old_master, SIGHUP);
  const pid_t reloaded = AwaitWorker({first});
  LoadUntilUsed(reloaded, 300);
  kill(old_master, SIGUSR2);
  WaitUntil("there is a new master", [&] { return Master() != 0 && Master() != old_master; });
  const pid_t upgraded = AwaitWorker({first, reloaded});
  const double of_reloaded = CpuMillisOf(reloaded);
  kill(old_master, SIGQUIT);
  WaitUntil("the old master has gone", [&] { return !ProcessStat::Read(old_master); });
  LoadUntilUsed(upgraded, 300);

  const Recording recording = Dump({"--tree", std::to_string(old_master)});
  EXPECT_THAT(MillisOf(recording, reloaded), IsKernelsCount(of_reloaded));
  EXPECT_THAT(MillisOf(recording, upgraded), IsKernelsCount(CpuMillisOf(upgraded)));
  EXPECT_GT(MillisOf(recording, upgraded, "deflate"), 200);
  kill(Master(), SIGTERM);
  WaitUntil("the rule has ended with its tree", [&] {
    return Ask({"daemon", "status"}, ".rules") == "[]";
  });
}

}  // namespace
}  // namespace tailfin::testing
