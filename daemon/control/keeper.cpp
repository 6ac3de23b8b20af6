#include "daemon/control/keeper.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <vector>

#include "common/process/procfs.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

constexpr const char* kKeeperSocket = "keeper.sock";
constexpr int kKeeperPatienceMilliseconds = 5000;

struct Held {
  pid_t pid;
  uint64_t inode;
  Descriptor pidfd;
  Descriptor memory;
};

void SendWhenThereIsRoom(const Descriptor& socket, const std::string& text, int descriptor) {
  pollfd room{socket.get(), POLLOUT, 0};
  poll(&room, 1, kKeeperPatienceMilliseconds);
  wire::SendMessage(socket.get(), text, descriptor);
}

Descriptor GreetDaemon(const std::vector<Held>& held) {
  Descriptor daemon(accept4(STDIN_FILENO, nullptr, nullptr, SOCK_CLOEXEC));
  for (const Held& one : held)
    SendWhenThereIsRoom(daemon, fmt::format("held {}", one.pid), one.memory.get());
  SendWhenThereIsRoom(daemon, "end", -1);
  return daemon;
}

// False once the daemon has gone.
bool TakeOrders(const Descriptor& daemon, std::vector<Held>& held) {
  for (;;) {
    const wire::Message message = wire::ReceiveMessage(daemon.get(), 64);
    Descriptor memory(message.descriptor);
    // A daemon that dies with our greeting unread causes an error ahead of its last messages.
    if (message.hung_up && errno == ECONNRESET) {
      errno = 0;
      continue;
    }
    if (message.text.empty()) return !message.hung_up;
    const uint64_t number =
        strtoull(message.text.c_str() + message.text.find(' ') + 1, nullptr, 10);
    struct stat status {};
    const uint64_t inode = memory && fstat(memory.get(), &status) == 0 ? status.st_ino : number;
    std::erase_if(held, [&](const Held& one) { return one.inode == inode; });
    const auto pid = static_cast<pid_t>(number);
    if (Descriptor pidfd = memory ? OpenPidfd(pid) : Descriptor())
      held.push_back({pid, inode, std::move(pidfd), std::move(memory)});
  }
}

}  // namespace

int RunKeeper() {
  // The daemon reaps this process at once, and so leaves no zombie when the keeper exits.
  if (fork() != 0) return 0;
  prctl(PR_SET_NAME, "tailfin-keeper");
  RaiseDescriptorLimit();
  std::vector<Held> held;
  Descriptor daemon = GreetDaemon(held);
  while (daemon || !held.empty()) {
    std::vector<pollfd> watched{{STDIN_FILENO, POLLIN, 0}, {daemon.get(), POLLIN, 0}};
    for (const Held& one : held) watched.push_back({one.pidfd.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), -1);
    for (size_t index = held.size(); index-- > 0;) {
      if (watched[index + 2].revents != 0) held.erase(held.begin() + static_cast<ptrdiff_t>(index));
    }
    errno = 0;
    if (daemon && !TakeOrders(daemon, held)) daemon = Descriptor();
    if (watched[0].revents != 0) daemon = GreetDaemon(held);
  }
  return 0;
}

bool Keeper::Dial() {
  socket_ = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(folder_, kKeeperSocket, socket_.get(), connect)) Leave();
  return static_cast<bool>(socket_);
}

std::multimap<pid_t, Descriptor> Keeper::Connect() {
  std::multimap<pid_t, Descriptor> memories;
  if (!Dial()) return memories;
  while (IsReadable(socket_, kKeeperPatienceMilliseconds)) {
    const wire::Message message = wire::ReceiveMessage(socket_.get(), 64);
    Descriptor memory(message.descriptor);
    if (message.text == "end") return memories;
    if (!message.text.starts_with("held ")) break;
    memories.emplace(static_cast<pid_t>(strtol(&message.text[5], nullptr, 10)), std::move(memory));
  }
  Leave();  // It was about to exit.
  return memories;
}

void Keeper::Start() {
  unlink(fmt::format("{}/{}", folder_, kKeeperSocket).c_str());
  const Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(folder_, kKeeperSocket, listener.get(), bind) ||
      listen(listener.get(), 4) != 0 || !Dial())
    return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, listener.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&actions, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::string name = "tailfin-keeper", flag(kKeeperFlag);
  char* const arguments[] = {name.data(), flag.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Leave();
  if (error == 0) WorkerPool::ForProcessFiles().Post([pid] { waitpid(pid, nullptr, 0); });
  errno = error;
}

void Keeper::Hold(pid_t pid, const Descriptor& memory) {
  const auto send = [&] {
    return socket_ && wire::SendMessage(socket_.get(), fmt::format("hold {}", pid), memory.get());
  };
  if (send()) return;
  if (!socket_ || errno != EAGAIN) {
    Connect();
    if (!socket_) Start();
  }
  if (!send())
    LogWarning("the next daemon will not find a process",
               {{"pid", pid}, {"cause", strerror(errno)}});
}

void Keeper::Drop(uint64_t inode) const {
  if (socket_) wire::SendMessage(socket_.get(), fmt::format("drop {}", inode));
}

}  // namespace tailfin::daemon
