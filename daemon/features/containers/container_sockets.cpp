#include "daemon/features/containers/container_sockets.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/procfs.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/runtime/worker_pool.hpp"

namespace tailfin::daemon {
namespace {

// A file in a stream's folder, with the path of the folder that its process finds the socket in.
constexpr const char* kNoteName = "outpost";
constexpr ptrdiff_t kMostForUser = 1024;
constexpr int kMostCallsAtOnce = 256;

// How long the event loop waits for a folder: where somebody needs the result, and where not.
constexpr model::Nanos kPatienceWhenAsked = 2 * model::kSecond;
constexpr model::Nanos kPatienceWhenTending = 20 * model::kMillisecond;

using Deadline = std::chrono::steady_clock::time_point;

Deadline DeadlineIn(model::Nanos patience) {
  return std::chrono::steady_clock::now() + std::chrono::nanoseconds(patience);
}

template <class Result>
bool IsReadyBy(const std::future<Result>& result, Deadline deadline) {
  return result.wait_until(deadline) == std::future_status::ready;
}

}  // namespace

ContainerSockets::ContainerSockets(EventLoop& loop, std::function<void()> on_call)
    : loop_(loop), on_call_(std::move(on_call)) {}

ContainerSockets::~ContainerSockets() { RemoveAll(sockets_, kPatienceWhenAsked); }

void ContainerSockets::Open(pid_t pid, uid_t owner, const std::string& path) {
  Descriptor pidfd = OpenPidfd(pid);
  symbols::TargetFiles files(pid, owner);
  if (!pidfd || !files.was_seen()) throw Error(fmt::format("process {} has ended", pid));
  const SocketFolder folder(std::move(files), path);
  const Deadline deadline = DeadlineIn(kPatienceWhenAsked);
  const auto await = [&](auto work) {
    auto result = WorkerPool::ForProcessFiles().Submit(std::move(work));
    if (IsReadyBy(result, deadline)) return result.get();
    throw Error(fmt::format("{} of process {} does not answer; check the file system that has it",
                            Printable(path), pid));
  };

  const auto found = await([folder] { return std::pair(folder.Identify(), folder.HasSocket()); });
  auto entry = std::ranges::find_if(sockets_, [&](const Socket& known) {
    return known.owner == owner && known.id == found.first;
  });
  const bool is_new = entry == sockets_.end();
  if (is_new && std::ranges::count(sockets_, owner, &Socket::owner) >= kMostForUser) {
    throw Error(
        fmt::format("the daemon listens in {} containers of user {} already", kMostForUser, owner));
  }
  if (is_new || !found.second) {
    SocketFolder::Listener listener = await([folder] { return folder.Listen(); });
    if (is_new) entry = sockets_.insert(entry, {folder, owner});
    Adopt(*entry, std::move(listener));
  }
  entry->users[pid] = std::move(pidfd);
  TendSoon();
}

void ContainerSockets::Adopt(Socket& entry, SocketFolder::Listener listener) {
  entry.watch = loop_.Watch(listener.socket.get(), on_call_);
  entry.listener = std::move(listener.socket);
  entry.id = listener.folder;
}

void ContainerSockets::Follow(Repository& repository, const StoredStream& stream) {
  const auto pid = static_cast<pid_t>(stream.identity.process.pid);
  const auto entry = std::ranges::find_if(
      sockets_, [&](const Socket& known) { return known.users.contains(pid); });
  try {
    if (entry != sockets_.end()) {
      repository.WriteNote(stream.identity.process.stream, kNoteName, entry->folder.path());
    } else if (const auto folder = ReadWholeFile(stream.folder + '/' + kNoteName)) {
      Open(pid, stream.identity.owner, *folder);
    }
  } catch (const std::exception& error) {
    LogWarning("a process may not find the daemon again", {{"pid", pid}, {"cause", error.what()}});
  }
}

void ContainerSockets::ListenForMounts(Descriptor listener) {
  if (listener) {
    if (mounted_listener_) on_call_();
    mounted_watch_.reset();
    mounted_listener_ = std::move(listener);
  }
  if (mounted_listener_ && !mounted_watch_) {
    mounted_watch_ = loop_.Watch(mounted_listener_.get(), on_call_);
  }
}

std::vector<Descriptor> ContainerSockets::Accept() {
  std::vector<Descriptor> calls;
  for (int count = 0; mounted_watch_ && count <= SOMAXCONN; ++count) {
    Descriptor call(
        accept4(mounted_listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    // Out of descriptors; ListenForMounts, which comes each second, tries again.
    if (!call && errno != EAGAIN) mounted_watch_.reset();
    if (!call) break;
    calls.push_back(std::move(call));
  }
  for (Socket& entry : sockets_) {
    for (int count = 0; entry.watch && count < kMostCallsAtOnce; ++count) {
      Descriptor call(
          accept4(entry.listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!call && errno != EAGAIN) entry.watch.reset();  // Out of descriptors; Tend tries again.
      if (!call) break;
      ucred peer{};
      socklen_t size = sizeof peer;
      getsockopt(call.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
      if (Descriptor pidfd = OpenPidfd(peer.pid)) entry.users[peer.pid] = std::move(pidfd);
      calls.push_back(std::move(call));
    }
  }
  return calls;
}

void ContainerSockets::TendSoon() {
  if (sockets_.empty() || std::exchange(will_tend_, true)) return;
  loop_.After(model::kSecond, [this] { Tend(); });
}

void ContainerSockets::Tend() {
  will_tend_ = false;
  on_call_();  // A child may be calling whose parent has ended.
  std::list<Socket> unused;
  for (auto next = sockets_.begin(); next != sockets_.end();) {
    const auto entry = next++;
    std::erase_if(entry->users, [](const auto& user) { return IsReadable(user.second); });
    if (entry->users.empty()) {
      unused.splice(unused.end(), sockets_, entry);
    } else if (!entry->watch) {
      entry->watch = loop_.Watch(entry->listener.get(), on_call_);
    }
  }
  RemoveAll(unused, kPatienceWhenTending);
  MendAll();
  TendSoon();
}

// A cleaner may have been there. A folder that is slow gets no new work until it has answered.
void ContainerSockets::MendAll() {
  for (Socket& entry : sockets_) {
    if (entry.mending.valid()) continue;
    entry.mending = WorkerPool::ForProcessFiles().Submit([folder = entry.folder] {
      folder.KeepPassiveMark();
      return folder.HasSocket() ? SocketFolder::Listener() : folder.Listen();
    });
  }
  const Deadline deadline = DeadlineIn(kPatienceWhenTending);
  for (Socket& entry : sockets_) {
    if (!IsReadyBy(entry.mending, deadline)) continue;
    try {
      if (auto listener = entry.mending.get(); listener.socket) Adopt(entry, std::move(listener));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Agents that are connected stay so, and the next second brings another try.
    }
  }
}

void ContainerSockets::RemoveAll(const std::list<Socket>& sockets, model::Nanos patience) {
  std::vector<std::future<void>> removals;
  for (const Socket& entry : sockets) {
    removals.push_back(
        WorkerPool::ForProcessFiles().Submit([folder = entry.folder] { folder.Remove(); }));
  }
  const Deadline deadline = DeadlineIn(patience);
  for (const std::future<void>& removal : removals) removal.wait_until(deadline);
}

}  // namespace tailfin::daemon
