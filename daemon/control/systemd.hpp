// What the daemon tells systemd, and gets back from it; see sd_notify(3) and sd_listen_fds(3).
//
// The host-wide daemon puts each agent's shared memory in the service's descriptor store. If the
// daemon and the process then both die, systemd still holds the buffer, and hands it to the next
// daemon. Without systemd, nothing here has any effect.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/base/file.hpp"

namespace tailfin::daemon {

class Systemd {
 public:
  // For a daemon that no service manager has started.
  Systemd() = default;
  // Takes over the descriptors that systemd has passed. Call it before any thread is started.
  static Systemd FromEnvironment(bool uses_store);

  // Lets `systemctl start` return.
  void TellReady() const;

  // The buffers that earlier daemons have stored, by stream.
  std::map<uint64_t, Descriptor> TakeStoredBuffers() { return std::move(stored_); }
  // These two do not wait for systemd.
  void StoreBuffer(uint64_t stream, const Descriptor& memory) const;
  void RemoveBuffer(uint64_t stream) const;

 private:
  class Outbox;

  std::string socket_path_;
  std::shared_ptr<Outbox> outbox_;  // Null unless the descriptor store is used.
  std::map<uint64_t, Descriptor> stored_;
};

}  // namespace tailfin::daemon
