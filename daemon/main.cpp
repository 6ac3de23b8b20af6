#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "daemon/control/home.hpp"
#include "daemon/control/service.hpp"
#include "daemon/log.hpp"
#include "daemon/retention.hpp"
#include "format/base/procfs.hpp"

namespace tailfin::daemon {
namespace {

struct Flags {
  control::Retention retention;
  bool resumes = false;
  bool is_background = false;
  std::string private_home;
};

// Whoever started the daemon reads its standard error to the end, to learn that it is ready.
void LeaveCaller(const std::string& home) {
  LogToFile(home + "/daemon.log");
  dup2(File::Open("/dev/null", O_WRONLY).fd(), STDERR_FILENO);
}

void Serve(const std::string& home, const Flags& flags) {
  const bool is_private = !flags.private_home.empty();
  Home folder(home);
  control::Retention retention = flags.resumes ? LoadRetention(home) : control::Retention();
  retention.MergeFrom(flags.retention);

  EventLoop loop;
  Repository repository(home + "/repository", ToLimits(retention), !is_private);
  Descriptor agents = folder.ListenForAgents();
  Descriptor clients = folder.ListenForClients();
  if (flags.is_background) LeaveCaller(home);
  LogInfo(fmt::format("tailfind {} records to {}", TAILFIN_VERSION, repository.folder()));

  Registry registry(loop, repository, std::move(agents), is_private);
  Service service(loop, repository, registry, home, retention);
  const auto handle = [&](const std::string& request, const auto& reply) {
    service.Handle(request, reply);
  };
  loop.Serve(std::move(clients), handle);

  // Without its sockets a daemon could be neither asked nor replaced.
  const EventLoop::Task restore_sockets = [&] {
    if (!folder.KeepLock()) return loop.Stop();
    loop.After(model::kSecond, restore_sockets);
    if (!folder.Has(wire::kAgentSocket)) registry.ListenOn(folder.ListenForAgents());
    if (!folder.Has(wire::kControlSocket)) loop.Serve(folder.ListenForClients(), handle);
  };
  loop.After(model::kSecond, restore_sockets);
  loop.Run();
  registry.CatchUp();
  folder.RemoveSockets();
}

int Main(const Flags& flags) {
  TickConverter::BeginCalibration();
  RaiseDescriptorLimit();
  umask(077);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  const std::string home = flags.private_home.empty() ? wire::DefaultHome() : flags.private_home;
  if (home.empty()) throw Error("neither HOME nor TAILFIN_HOME is set; set one");
  const std::string absolute_home = std::filesystem::absolute(home);
  if (flags.is_background) std::filesystem::current_path("/");
  if (!flags.private_home.empty()) prctl(PR_SET_PDEATHSIG, SIGTERM);
  Serve(absolute_home, flags);
  if (!flags.private_home.empty()) {
    for (const char* name :
         {"repository", "retention", "daemon.lock", "daemon.log", "daemon.1.log"}) {
      std::filesystem::remove_all(absolute_home + '/' + name);
    }
    rmdir(absolute_home.c_str());
  }
  return 0;
}

}  // namespace
}  // namespace tailfin::daemon

int main(int argc, char** argv) {
  tailfin::daemon::Flags flags;
  const auto declare = [&](tailfin::Options options) {
    tailfin::daemon::DeclareRetention(options, flags.retention);
    options.AddFlag("--resume", "Keep the last daemon's limits where no flag says otherwise",
                    flags.resumes);
    options.AddFlag("--background", "Once ready, close standard error and log to daemon.log",
                    flags.is_background);
    options.Add({"--private", "FOLDER",
                 "Serve one `tailfin run` from this folder, and empty it at the end"},
                flags.private_home);
  };
  return tailfin::RunProgram(
      "tailfind", "Tailfin's daemon. It stays in the foreground; `tailfin daemon start` does not.",
      argc, argv, declare, [&] { return tailfin::daemon::Main(flags); });
}
