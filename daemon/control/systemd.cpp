#include "daemon/control/systemd.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>

#include "daemon/runtime/log.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

std::string VariableOrEmpty(const char* name) {
  const char* const value = getenv(name);
  return value != nullptr ? value : "";
}

// Gives false and sets errno on failure. A descriptor of -1 is none.
bool Notify(const std::string& path, const std::string& message, int descriptor = -1) {
  if (path.empty()) return true;
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = path.copy(address.sun_path, sizeof address.sun_path);
  if (path[0] == '@') address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length) != 0) {
    return false;
  }
  // systemd reads nothing while it reloads, and its queue is short.
  pollfd room{socket.get(), POLLOUT, 0};
  poll(&room, 1, 30'000);
  return wire::SendMessage(socket.get(), message, descriptor);
}

}  // namespace

// Sends messages in order, in the background.
class Systemd::Outbox : public std::enable_shared_from_this<Outbox> {
 public:
  explicit Outbox(std::string path) : path_(std::move(path)) {}

  void Send(std::string text, Descriptor enclosure = {}) {
    const std::lock_guard lock(mutex_);
    messages_.emplace_back(std::move(text), std::move(enclosure));
    if (std::exchange(is_sending_, true)) return;
    WorkerPool::ForProcessFiles().Post([self = shared_from_this()] { self->SendAll(); });
  }

 private:
  void SendAll() {
    std::unique_lock lock(mutex_);
    while (!messages_.empty()) {
      const auto [text, enclosure] = std::move(messages_.front());
      messages_.pop_front();
      lock.unlock();
      if (!Notify(path_, text, enclosure.get())) {
        LogWarning("systemd is not told of a process's buffer", {{"cause", strerror(errno)}});
      }
      lock.lock();
    }
    is_sending_ = false;
  }

  const std::string path_;
  std::mutex mutex_;  // Guards the rest.
  std::deque<std::pair<std::string, Descriptor>> messages_;
  bool is_sending_ = false;
};

Systemd Systemd::FromEnvironment(bool uses_store) {
  Systemd systemd;
  systemd.socket_path_ = VariableOrEmpty("NOTIFY_SOCKET");
  if (!uses_store || systemd.socket_path_.empty()) return systemd;
  systemd.outbox_ = std::make_shared<Outbox>(systemd.socket_path_);
  if (VariableOrEmpty("LISTEN_PID") != std::to_string(getpid())) return systemd;
  const std::string all_names = VariableOrEmpty("LISTEN_FDNAMES");
  std::string_view names = all_names;
  const int count = atoi(VariableOrEmpty("LISTEN_FDS").c_str());
  for (int fd = STDERR_FILENO + 1; fd <= STDERR_FILENO + count; ++fd) {
    const std::string name(SplitAt(':', names).first);
    names = SplitAt(':', names).second;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    systemd.stored_[strtoull(name.c_str(), nullptr, 16)] = Descriptor(fd);
  }
  return systemd;
}

// If this fails, systemd reports that the start timed out.
void Systemd::TellReady() const { Notify(socket_path_, "READY=1"); }

void Systemd::StoreBuffer(uint64_t stream, const Descriptor& memory) const {
  if (!outbox_) return;
  outbox_->Send(fmt::format("FDSTORE=1\nFDPOLL=0\nFDNAME={:016x}", stream),
                Descriptor(fcntl(memory.get(), F_DUPFD_CLOEXEC, 0)));
}

// If this is lost, the next daemon finds that the stream has ended, and asks again.
void Systemd::RemoveBuffer(uint64_t stream) const {
  if (outbox_) outbox_->Send(fmt::format("FDSTOREREMOVE=1\nFDNAME={:016x}", stream));
}

}  // namespace tailfin::daemon
