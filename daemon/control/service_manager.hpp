// What the daemon tells systemd, and gets back from it; see sd_notify(3) and sd_listen_fds(3).
//
// The host-wide daemon puts each agent's shared memory in the service's descriptor store. If the
// daemon and the process then both die, systemd still holds the buffer, and hands it to the next
// daemon. Without systemd, nothing here has any effect.
#pragma once

#include <map>
#include <string>

#include "common/base/file.hpp"

namespace tailfin::daemon {

class ServiceManager {
 public:
  // For a daemon that no service manager has started.
  ServiceManager() = default;
  // Takes over the descriptors that systemd has passed. Call it before any thread is started.
  static ServiceManager FromEnvironment(bool uses_store);

  // Lets `systemctl start` return.
  void TellReady() const;

  // The buffers that earlier daemons have stored, by stream.
  std::map<uint64_t, Descriptor> TakeStoredBuffers() { return std::move(stored_); }
  void StoreBuffer(uint64_t stream, const Descriptor& memory) const;
  void RemoveBuffer(uint64_t stream) const;

 private:
  // Gives false and sets errno on failure. A descriptor of -1 is none.
  bool Notify(const std::string& message, int descriptor = -1) const;

  std::string socket_path_;
  bool uses_store_ = false;
  std::map<uint64_t, Descriptor> stored_;
};

}  // namespace tailfin::daemon
