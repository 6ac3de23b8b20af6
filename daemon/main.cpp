#include <fmt/core.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "common/process/procfs.hpp"
#include "common/process/symbols/slow_files.hpp"
#include "common/retention/retention.hpp"
#include "daemon/control/home.hpp"
#include "daemon/control/metrics_file.hpp"
#include "daemon/control/service.hpp"
#include "daemon/control/systemd.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/agents_folder.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

namespace fs = std::filesystem;

constexpr model::Nanos kMetricsInterval = 5 * model::kSecond;
constexpr model::Nanos kTrimInterval = 30 * model::kSecond;

struct Flags {
  Configuration::Flags configuration;
  bool is_host_wide = false;
  bool is_background = false;
  std::string private_home;
};

struct Places {
  std::string sockets;
  std::string state;
  std::string settings;
};

Places ChoosePlaces(const Flags& flags) {
  if (flags.is_host_wide && geteuid() != 0) {
    throw Error("--system serves all users, so it needs root; without it the daemon serves you");
  }
  if (flags.is_host_wide && !wire::IsHomeChosen()) {
    return {wire::kSystemHome, "/var/lib/tailfin", "/etc/tailfin/daemon.toml"};
  }
  const std::string home = flags.private_home.empty() ? wire::DefaultHome() : flags.private_home;
  if (home.empty()) throw Error("neither HOME nor TAILFIN_HOME is set; set one");
  if (std::error_code absent; fs::equivalent(home, wire::kSystemHome, absent)) {
    throw Error(home + " is for the host-wide daemon; `systemctl start tailfind` starts that");
  }
  const fs::path folder = fs::absolute(home);
  return {folder, folder, folder / "daemon.toml"};
}

// Whoever started the daemon reads its standard error to the end, to learn that it is ready.
void LeaveCaller(const std::string& folder) {
  LogToFile(folder + "/daemon.log");
  dup2(File::Open("/dev/null", O_WRONLY).fd(), STDERR_FILENO);
}

void Reload(Configuration& configuration, Repository& repository, StandingRules& rules) {
  try {
    configuration.Reload();
    repository.SetLimits(configuration.limits());
    rules.SetRulesOfFile(configuration.rules());
    LogInfo("the settings are reloaded", {{"file", configuration.file()}});
  } catch (const std::exception& error) {
    LogWarning("the settings stay as they were", {{"cause", error.what()}});
  }
}

void Serve(const Places& places, const Flags& flags) {
  const bool is_private = !flags.private_home.empty();
  Systemd systemd = Systemd::FromEnvironment(flags.is_host_wide);
  EventLoop loop;  // Early, so that a signal during a long start waits its turn.
  Home home(places.sockets, flags.is_host_wide);
  std::optional<Home> state;
  if (places.state != places.sockets) state.emplace(places.state, false);
  Configuration configuration(places.state, flags.configuration);
  Repository repository(places.state + "/repository", configuration.limits(), !is_private);
  Descriptor contained_agents = home.KeepAgentsFolder();
  home.KeepPassiveMarks();
  Descriptor agents = home.ListenForAgents();
  Descriptor clients = home.ListenForClients();
  if (flags.is_background) LeaveCaller(places.state);
  systemd.TellReady();
  LogInfo("the daemon starts",
          {{"version", TAILFIN_VERSION}, {"pid", getpid()}, {"repository", repository.folder()}});

  UserQuotas quotas(repository);
  const std::string saved_rules = is_private ? "" : places.state + "/rules";
  RuleBook book;
  StandingRules::Load(book, saved_rules, configuration.rules());
  Registry registry(loop, repository, quotas, book, std::move(agents),
                    {is_private, places.sockets, std::move(systemd),
                     (state ? *state : home).last_daemon_ended()});
  registry.listener().container_sockets().ListenForMounts(std::move(contained_agents));
  StandingRules rules(loop, registry, book, {places.sockets, saved_rules, flags.is_host_wide});
  Service service({loop, repository, registry, rules, quotas, configuration}, flags.is_host_wide);
  const auto greet = [&](int socket) { return service.Greet(Peer::Of(socket)); };
  loop.Serve(std::move(clients), greet);

  // Without its sockets a daemon could be neither asked nor replaced.
  loop.Every(model::kSecond, [&] {
    if (!home.KeepLock() || (state && !state->KeepLock())) return loop.Stop();
    home.KeepPassiveMarks();
    registry.listener().container_sockets().ListenForMounts(home.KeepAgentsFolder());
    if (!home.Has(wire::kAgentSocket)) registry.listener().ListenOn(home.ListenForAgents());
    if (!home.Has(wire::kControlSocket)) loop.Serve(home.ListenForClients(), greet);
  });
  // Otherwise malloc would keep the most memory that the daemon ever needed.
  loop.Every(kTrimInterval, [] { malloc_trim(0); });
  MetricsFile metrics;
  const auto write_metrics = [&] {
    metrics.Write(configuration.metrics_path(), service.Status(0));
  };
  write_metrics();
  loop.Every(kMetricsInterval, write_metrics);
  loop.OnHangUp([&] {
    Reload(configuration, repository, rules);
    write_metrics();
  });
  loop.Run();
  registry.OnChangeOfStream([](pid_t) {});
  registry.AdmitAllNow();
  home.RemoveSockets();
}

int Main(Flags flags) {
  TickConverter::BeginCalibration();
  RaiseDescriptorLimit();
  symbols::slow_file_closer = CloseInBackground;
  umask(077);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  const Places places = ChoosePlaces(flags);
  std::string& file = flags.configuration.file;
  flags.configuration.needs_file = !file.empty();
  file = file.empty() ? places.settings : fs::absolute(File::Open(file).path()).string();
  if (std::string& metrics = flags.configuration.metrics; !metrics.empty()) {
    metrics = fs::absolute(metrics);
  }
  if (flags.is_background) fs::current_path("/");
  if (!flags.private_home.empty()) prctl(PR_SET_PDEATHSIG, SIGTERM);
  Serve(places, flags);
  LogInfo("the daemon has stopped");
  if (!flags.private_home.empty()) {
    for (const char* name : {wire::kAgentsFolder, "repository", "retention", "daemon.lock",
                             "daemon.log", "daemon.1.log"}) {
      fs::remove_all(places.state + '/' + name);
    }
    rmdir(places.state.c_str());
  }
  return 0;
}

void Declare(Options options, Flags& flags) {
  DeclareRetention(options, flags.configuration.retention);
  options.Add({"--metrics", "FILE", "Write the daemon's health here for Prometheus, every 5 s"},
              flags.configuration.metrics);
  options.Add({"--settings", "FILE",
               "A TOML file with any of the above, read again on SIGHUP (default daemon.toml in "
               "the daemon's folder, or in /etc/tailfin with --system)"},
              flags.configuration.file);
  options.AddFlag("--system",
                  "Serve every user of this host, from /run/tailfin and /var/lib/tailfin",
                  flags.is_host_wide);
  options.AddFlag("--resume", "Keep the last daemon's limits where nothing else says otherwise",
                  flags.configuration.resumes);
  options.AddFlag("--background", "Once ready, close standard error and log to daemon.log",
                  flags.is_background);
  options.Add(
      {"--private", "FOLDER", "Serve one `tailfin run` from this folder, and empty it at the end"},
      flags.private_home);
}

}  // namespace
}  // namespace tailfin::daemon

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == tailfin::daemon::kKeeperFlag) return tailfin::daemon::RunKeeper();
  if (argc > 4 && argv[1] == tailfin::daemon::kBecomeFlag)
    return tailfin::daemon::BecomeUser(argv + 2);
  tailfin::daemon::Flags flags;
  return tailfin::RunProgram(
      "tailfind", "Tailfin's daemon. It stays in the foreground; `tailfin daemon start` does not.",
      argc, argv, [&](tailfin::Options options) { tailfin::daemon::Declare(options, flags); },
      [&] { return tailfin::daemon::Main(flags); });
}
