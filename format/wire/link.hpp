// How an agent finds the daemon, and how the two pass messages on its SOCK_SEQPACKET socket.
// messages.hpp has what they say.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "common/settings/words.hpp"

namespace tailfin::wire {

inline constexpr const char* kAgentSocket = "agent.sock";
// A file beside kAgentSocket, there if the daemon samples the kernel too, so that a native process
// needs no timers. An agent learns that without waiting for an answer.
inline constexpr const char* kPassiveMark = "passive";
inline constexpr const char* kControlSocket = "control.sock";
// Has the sockets of the host-wide daemon, which serves whoever has no daemon of their own.
inline constexpr const char* kSystemHome = "/run/tailfin";
inline constexpr size_t kMaxMessageSize = 16 << 10;

// The folder of the daemon's sockets and repository; empty if the environment names none.
inline std::string DefaultHome() {
  for (const auto& [variable, suffix] : {std::pair("TAILFIN_HOME", ""),
                                         {"XDG_STATE_HOME", "/tailfin"},
                                         {"HOME", "/.local/state/tailfin"}}) {
    const char* value = secure_getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + suffix;
  }
  return "";
}

// TAILFIN_HOME rules out the host-wide daemon.
inline bool IsHomeChosen() {
  const char* value = secure_getenv("TAILFIN_HOME");
  return value != nullptr && *value != '\0';
}

// Calls connect or bind. The way through /proc lifts the limit of 107 bytes on a socket's path.
inline bool UseSocketIn(const std::string& folder, const char* name, int socket,
                        int (*use)(int, const sockaddr*, socklen_t)) {
  const int folder_fd = open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder_fd < 0) return false;
  sockaddr_un address{AF_UNIX, {}};
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d/%s", folder_fd,
           name);
  const int result = use(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  const int error = errno;
  close(folder_fd);
  errno = error;
  return result == 0;
}

// Never waits. A descriptor of -1 is none.
inline bool SendMessage(int socket, std::string_view text, int descriptor = -1) {
  iovec part{const_cast<char*>(text.data()), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  if (descriptor >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    *reinterpret_cast<int*>(CMSG_DATA(header)) = descriptor;
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

struct Message {
  std::string text;     // Empty if none has come.
  int descriptor = -1;  // The receiver closes it.
  bool hung_up = false;
};

// Never waits.
inline Message ReceiveMessage(int socket, size_t most = kMaxMessageSize) {
  Message received{std::string(most, '\0')};
  iovec part{received.text.data(), received.text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = CMSG_LEN(sizeof(int));  // The kernel closes any further descriptors.
  const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  received.hung_up = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
  received.text.resize(size > 0 ? size : 0);
  const cmsghdr* header = size >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    received.descriptor = *reinterpret_cast<const int*>(CMSG_DATA(header));
  }
  return received;
}

}  // namespace tailfin::wire
