#include "daemon/control/readiness.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>

#include "common/base/file.hpp"

namespace tailfin::daemon {

void TellSystemdReady() {
  const char* const path = getenv("NOTIFY_SOCKET");
  if (path == nullptr) return;
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const size_t length = std::string_view(path).copy(address.sun_path, sizeof address.sun_path);
  if (path[0] == '@') address.sun_path[0] = '\0';

  constexpr std::string_view kMessage = "READY=1";
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  // If this fails, systemd reports that the start timed out.
  sendto(socket.get(), kMessage.data(), kMessage.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length);
}

}  // namespace tailfin::daemon
