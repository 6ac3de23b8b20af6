#include "agent/core/daemon_socket.hpp"

#include <sys/stat.h>

#include <climits>
#include <cstring>
#include <type_traits>

#include "agent/platform/signal_mask.hpp"
#include "format/wire/link.hpp"

namespace tailfin::agent {
namespace {

// Set before the agent starts, unless TAILFIN_HOME is.
constinit const std::string* own_home = nullptr;

bool IsMountPoint(const std::string& folder) {
  const ErrnoKept errno_kept;
  struct statx status {};
  return statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// In a user namespace, root and every other user from outside have one and the same id. The folder
// then vouches for the daemon: nobody else can have made a socket in one that is ours alone, or in
// the host-wide one, and one that is mounted was chosen by whoever made the container.
bool IsTrusted(int socket, const std::string& home) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  errno = EACCES;
  // fakeroot makes libc lie about users and owners, but not about the peer.
  const auto user = static_cast<uid_t>(SystemCall(SYS_geteuid));
  if (peer.uid == user || peer.uid == 0) return true;
  constexpr uid_t kUnmapped = 65534;
  struct stat status {};
  if (peer.uid != kUnmapped || SystemCall(SYS_newfstatat, AT_FDCWD, home.c_str(), &status, 0) != 0)
    return false;
  if (status.st_uid != kUnmapped) return status.st_uid == user && (status.st_mode & 077) == 0;
  return (status.st_mode & 022) == 0 && (home == wire::kSystemHome || IsMountPoint(home));
}

// The way through /proc takes longer, and is needed only for a long path.
bool Connect(int socket, const std::string& home) {
  sockaddr_un address{AF_UNIX, {}};
  const std::string path = home + '/' + wire::kAgentSocket;
  if (path.copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) {
    return wire::UseSocketIn(home, wire::kAgentSocket, socket, connect);
  }
  return connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

int ConnectIn(const std::string& home) {
  errno = ENOENT;
  const int link =
      home.empty() ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (link < 0 || (Connect(link, home) && IsTrusted(link, home))) return link;
  const ErrnoKept cause;
  close(link);
  return -1;
}

}  // namespace

// The choice lasts, since a daemon that starts again goes back to the streams that it had.
int ConnectToDaemon(std::string& home) {
  if (!home.empty() || own_home == nullptr) return ConnectIn(home);
  for (const std::string& candidate : {*own_home, std::string(wire::kSystemHome)}) {
    const int socket = ConnectIn(candidate);
    if (socket < 0) continue;
    home = Absolute(candidate);
    return socket;
  }
  return -1;
}

bool SendOn(int socket, const wire::from_agent::Message& message, int descriptor) {
  const auto encode = []<class Message>(const Message& known) {
    if constexpr (std::is_same_v<Message, std::monostate>) {
      return std::string();
    } else {
      return Encode(known);
    }
  };
  const std::string text = std::visit(encode, message);
  // The daemon would take an empty message for a hang-up.
  return !text.empty() &&
         wire::SendMessage(socket, std::string_view(text).substr(0, wire::kMaxMessageSize),
                           descriptor);
}

std::string ReadHomeFromEnvironment() {
  if (wire::IsHomeChosen()) return wire::DefaultHome();
  own_home = new std::string(wire::DefaultHome());
  return "";
}

std::string ExpectedHome(const std::string& home) {
  if (!home.empty()) return home;
  const bool is_host_wide = own_home == nullptr || access(wire::kSystemHome, F_OK) == 0;
  return Absolute(is_host_wide ? wire::kSystemHome : *own_home);
}

bool HasPassiveMark(const std::string& home) {
  return access((home + '/' + wire::kPassiveMark).c_str(), F_OK) == 0;
}

std::string FormatStatus(const settings::Settings& settings, std::span<const std::string> notices) {
  std::string status = settings::FormatSettings(settings);
  std::ranges::replace(status, '\n', ' ');
  for (const std::string& notice : notices) status.append("\n").append(notice);
  return status;
}

std::string Failure(const std::string& action) { return action + ": " + strerrordesc_np(errno); }

std::string DescribeMissingDaemon(const std::string& home) {
  return Failure("the process cannot reach the daemon in " + home);
}

std::string DescribeOtherDaemon(const std::string& home) {
  return "the daemon in " + home + " records it already; use that TAILFIN_HOME";
}

std::string Absolute(const std::string& path) {
  std::vector<char> absolute(PATH_MAX);  // Without one, realpath would call the host's malloc.
  return realpath(path.c_str(), absolute.data()) != nullptr ? absolute.data() : path;
}

}  // namespace tailfin::agent
