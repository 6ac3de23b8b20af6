#include "daemon/control/home.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/symbols/target_files.hpp"
#include "daemon/features/containers/agent_backlog.hpp"
#include "daemon/features/containers/passive_mark.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/agents_folder.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

constexpr const char* kLockFile = "daemon.lock";

// 0 unless the name itself, and not a link's target, is a socket.
ino_t InodeOfSocket(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// The name may have been swapped for a link to some other file since the socket was bound.
bool OpenSocketToAll(const std::string& path) {
  const Descriptor place(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  return fstat(place.get(), &status) == 0 && S_ISSOCK(status.st_mode) &&
         chmod(symbols::PathOf(place.get()).c_str(), 0666) == 0;
}

}  // namespace

Home::Home(std::string path, bool is_public)
    : path_(std::move(path)), agents_folder_(PathOf(wire::kAgentsFolder)), is_public_(is_public) {
  RefuseAgentsFolder();
  Make(path_);
  if (struct stat lock{}; stat(PathOf(kLockFile).c_str(), &lock) == 0) {
    last_daemon_ended_ = lock.st_mtim.tv_sec * 1'000'000'000 + lock.st_mtim.tv_nsec;
  }
  Lock();
}

void Home::Make(const std::string& folder) const {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw SystemError("cannot make " + folder, error.value());
  if (is_public_ && chmod(folder.c_str(), 0711) != 0)
    throw SystemError("cannot share " + folder, errno);
}

// A command starts a daemon in TAILFIN_HOME if it finds none there. In another daemon's folder for
// agents, that one would take away the socket of every container.
void Home::RefuseAgentsFolder() const {
  if (!Has(wire::kAgentSocket) || Has(wire::kControlSocket) || Has(wire::kAgentsFolder)) return;
  const Descriptor caller(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(path_, wire::kAgentSocket, caller.get(), connect)) return;
  throw Error(path_ +
              " is a daemon's folder for agents, and takes no commands; give them where that "
              "daemon runs, or name another folder in TAILFIN_HOME");
}

void Home::Lock() {
  const std::string path = PathOf(kLockFile);
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) throw SystemError("cannot write " + path, errno);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Error(fmt::format(
        "a daemon runs in {} already; `{}` ends it", path_,
        path_ == wire::kSystemHome ? "systemctl stop tailfind" : "tailfin daemon stop"));
  }
  lock_ = std::move(lock);
}

// A file that cannot be looked at for some other reason may well be there.
bool Home::HoldsLock() const {
  struct stat held {};
  struct stat named {};
  if (stat(PathOf(kLockFile).c_str(), &named) != 0) return errno != ENOENT;
  return fstat(lock_.get(), &held) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

bool Home::KeepLock() {
  try {
    futimens(lock_.get(), nullptr);  // For the next daemon's last_daemon_ended.
    if (HoldsLock()) return true;
    if (is_public_) Make(path_);
    Lock();
    return true;
  } catch (const Error& error) {
    LogWarning("the daemon ends, since its lock was deleted", {{"cause", error.what()}});
    return false;
  }
}

bool Home::Has(const char* name) const {
  return access(PathOf(name).c_str(), F_OK) == 0 || errno != ENOENT;
}

Descriptor Home::ListenForAgents() const {
  return Listen(path_, wire::kAgentSocket, SOCK_SEQPACKET);
}

Descriptor Home::ListenForClients() const {
  return Listen(path_, wire::kControlSocket, SOCK_STREAM);
}

Descriptor Home::KeepAgentsFolder() {
  const std::string path = agents_folder_ + '/' + wire::kAgentSocket;
  if (agents_folder_socket_ != 0 && InodeOfSocket(path) == agents_folder_socket_) return {};
  try {
    Make(agents_folder_);
    KeepPassiveMarks();  // First, so that no agent finds the socket beside a wrong mark.
    Descriptor listener = Listen(agents_folder_, wire::kAgentSocket, SOCK_SEQPACKET);
    agents_folder_socket_ = InodeOfSocket(path);
    is_agents_folder_failing_ = false;
    return listener;
  } catch (const Error& error) {
    if (!std::exchange(is_agents_folder_failing_, true)) {
      LogWarning("containers cannot reach the daemon", {{"cause", error.what()}});
    }
    return {};
  }
}

void Home::KeepPassiveMarks() const { SetPassiveMarks(perf::CanSampleProcessors()); }

void Home::SetPassiveMarks(bool are_wanted) const {
  for (const std::string& folder : {path_, agents_folder_}) {
    SetPassiveMark(Descriptor(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)), are_wanted);
  }
}

Descriptor Home::Listen(const std::string& folder, const char* name, int type) const {
  const std::string path = folder + '/' + name;
  unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(folder, name, listener.get(), bind) ||
      (is_public_ && !OpenSocketToAll(path)) ||
      listen(listener.get(), type == SOCK_SEQPACKET ? kAgentBacklog : SOMAXCONN) != 0) {
    throw SystemError("cannot listen on " + path, errno);
  }
  return listener;
}

void Home::RemoveSockets() const {
  if (!HoldsLock()) return;
  for (const char* name : {wire::kAgentSocket, wire::kControlSocket}) unlink(PathOf(name).c_str());
  unlink((agents_folder_ + '/' + wire::kAgentSocket).c_str());
  SetPassiveMarks(false);
}

}  // namespace tailfin::daemon
