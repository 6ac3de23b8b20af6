#include "agent/core/daemon_socket.hpp"

#include <sys/stat.h>

#include "agent/core/signal_mask.hpp"
#include "format/wire/link.hpp"

namespace tailfin::agent {
namespace {

bool IsMountPoint(int folder) {
  const ErrnoKept errno_kept;
  struct statx status {};
  return statx(folder, "", AT_EMPTY_PATH, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// In a user namespace, root and every other user from outside have one and the same id. The folder
// then vouches for the daemon: nobody else can have made a socket in one that is ours alone, or in
// the host-wide one, and one that is mounted was chosen by whoever made the container.
bool IsTrusted(int socket, int folder, bool is_host_wide) {
  ucred peer{};
  socklen_t size = sizeof peer;
  struct stat status {};
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      fstat(folder, &status) != 0) {
    return false;
  }
  errno = EACCES;
  if (peer.uid == geteuid() || peer.uid == 0) return true;
  constexpr uid_t kUnmapped = 65534;
  if (peer.uid != kUnmapped) return false;
  if (status.st_uid != kUnmapped) return status.st_uid == geteuid() && (status.st_mode & 077) == 0;
  return (status.st_mode & 022) == 0 && (is_host_wide || IsMountPoint(folder));
}

}  // namespace

int ConnectToDaemon(const std::string& home) {
  const int folder = open(home.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return -1;
  const int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool is_connected = link >= 0 &&
                            wire::UseSocketIn("/proc/thread-self/fd/" + std::to_string(folder),
                                              wire::kAgentSocket, link, connect) &&
                            IsTrusted(link, folder, home == wire::kSystemHome);
  const ErrnoKept errno_kept;
  close(folder);
  if (!is_connected && link >= 0) close(link);
  return is_connected ? link : -1;
}

}  // namespace tailfin::agent
