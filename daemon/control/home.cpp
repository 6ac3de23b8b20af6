#include "daemon/control/home.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "daemon/log.hpp"
#include "format/base/error.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

constexpr const char* kLockFile = "daemon.lock";

}  // namespace

Home::Home(std::string path, bool is_public) : path_(std::move(path)), is_public_(is_public) {
  Make();
  Lock();
}

void Home::Make() const {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) throw SystemError("cannot make " + path_, error.value());
  if (is_public_ && chmod(path_.c_str(), 0711) != 0)
    throw SystemError("cannot share " + path_, errno);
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
    if (HoldsLock()) return true;
    if (is_public_) Make();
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

Descriptor Home::ListenForAgents() const { return Listen(wire::kAgentSocket, SOCK_SEQPACKET); }

Descriptor Home::ListenForClients() const { return Listen(wire::kControlSocket, SOCK_STREAM); }

Descriptor Home::Listen(const char* name, int type) const {
  const std::string path = PathOf(name);
  unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(path_, name, listener.get(), bind) ||
      (is_public_ && chmod(path.c_str(), 0666) != 0) || listen(listener.get(), SOMAXCONN) != 0) {
    throw SystemError("cannot listen on " + path, errno);
  }
  return listener;
}

void Home::RemoveSockets() const {
  if (!HoldsLock()) return;
  for (const char* name : {wire::kAgentSocket, wire::kControlSocket}) unlink(PathOf(name).c_str());
}

}  // namespace tailfin::daemon
