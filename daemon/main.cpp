#include <fmt/core.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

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

// The lock goes when the daemon does, however that happens.
File LockHome(const std::string& home) {
  std::error_code error;
  std::filesystem::create_directories(home, error);
  if (error) throw SystemError("cannot make " + home, error.value());
  File lock = File::Open(home + "/daemon.lock", O_RDWR | O_CREAT);
  if (flock(lock.fd(), LOCK_EX | LOCK_NB) != 0) {
    throw Error(fmt::format("a daemon runs in {} already; `tailfin daemon stop` ends it", home));
  }
  return lock;
}

Descriptor Listen(const std::string& home, const char* name, int type) {
  const std::string path = home + '/' + name;
  unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(home, name, listener.get(), bind) ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw SystemError("cannot listen on " + path, errno);
  }
  return listener;
}

// Whoever started the daemon reads its standard error to the end, to learn that it is ready.
void LeaveCaller(const std::string& home) {
  LogToFile(home + "/daemon.log");
  dup2(File::Open("/dev/null", O_WRONLY).fd(), STDERR_FILENO);
}

void Serve(const std::string& home, const Flags& flags) {
  const bool is_private = !flags.private_home.empty();
  const File lock = LockHome(home);
  control::Retention retention = flags.resumes ? LoadRetention(home) : control::Retention();
  retention.MergeFrom(flags.retention);

  EventLoop loop;
  Repository repository(home + "/repository", ToLimits(retention), !is_private);
  Descriptor agents = Listen(home, wire::kAgentSocket, SOCK_SEQPACKET);
  Descriptor clients = Listen(home, wire::kControlSocket, SOCK_STREAM);
  if (flags.is_background) LeaveCaller(home);
  LogInfo(fmt::format("tailfind {} records to {}", TAILFIN_VERSION, repository.folder()));

  Registry registry(loop, repository, std::move(agents), is_private);
  Service service(loop, repository, registry, home, retention);
  loop.Serve(std::move(clients), [&](const std::string& request, const auto& reply) {
    service.Handle(request, reply);
  });
  loop.Run();
  registry.CatchUp();
  for (const char* name : {wire::kAgentSocket, wire::kControlSocket})
    unlink((home + '/' + name).c_str());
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
