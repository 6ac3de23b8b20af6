#include "daemon/control/service_manager.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "daemon/runtime/log.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

std::string VariableOrEmpty(const char* name) {
  const char* const value = getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

ServiceManager ServiceManager::FromEnvironment(bool uses_store) {
  ServiceManager manager;
  manager.socket_path_ = VariableOrEmpty("NOTIFY_SOCKET");
  manager.uses_store_ = uses_store && !manager.socket_path_.empty();
  if (!manager.uses_store_ || VariableOrEmpty("LISTEN_PID") != std::to_string(getpid())) {
    return manager;
  }
  const std::string all_names = VariableOrEmpty("LISTEN_FDNAMES");
  std::string_view names = all_names;
  const int count = atoi(VariableOrEmpty("LISTEN_FDS").c_str());
  for (int fd = STDERR_FILENO + 1; fd <= STDERR_FILENO + count; ++fd) {
    const std::string name(SplitAt(':', names).first);
    names = SplitAt(':', names).second;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    manager.stored_[strtoull(name.c_str(), nullptr, 16)] = Descriptor(fd);
  }
  return manager;
}

// If this fails, systemd reports that the start timed out.
void ServiceManager::TellReady() const { Notify("READY=1"); }

void ServiceManager::StoreBuffer(uint64_t stream, const Descriptor& memory) const {
  if (uses_store_ &&
      !Notify(fmt::format("FDSTORE=1\nFDPOLL=0\nFDNAME={:016x}", stream), memory.get())) {
    LogWarning("systemd does not keep a process's buffer", {{"cause", strerror(errno)}});
  }
}

void ServiceManager::RemoveBuffer(uint64_t stream) const {
  // After a failure, the next daemon finds that the stream has ended, and tries again.
  if (uses_store_) Notify(fmt::format("FDSTOREREMOVE=1\nFDNAME={:016x}", stream));
}

bool ServiceManager::Notify(const std::string& message, int descriptor) const {
  if (socket_path_.empty()) return true;
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = socket_path_.copy(address.sun_path, sizeof address.sun_path);
  if (socket_path_[0] == '@') address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length) != 0) {
    return false;
  }
  // A burst of processes can fill systemd's queue for a moment.
  pollfd room{socket.get(), POLLOUT, 0};
  poll(&room, 1, 1000);
  return wire::SendMessage(socket.get(), message, descriptor);
}

}  // namespace tailfin::daemon
