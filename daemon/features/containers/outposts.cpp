#include "daemon/features/containers/outposts.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/procfs.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {
namespace {

constexpr ptrdiff_t kMostForUser = 1024;
constexpr int kMostCallsAtOnce = 256;

// How long the event loop waits for a folder: where somebody needs the result, and where not.
constexpr model::Nanos kPatienceWhenAsked = 2 * model::kSecond;
constexpr model::Nanos kPatienceWhenTending = 20 * model::kMillisecond;

using Deadline = std::chrono::steady_clock::time_point;

Deadline DeadlineIn(model::Nanos patience) {
  return std::chrono::steady_clock::now() + std::chrono::nanoseconds(patience);
}

// Unlike that of std::async, the future can be dropped while the work still hangs.
template <class Work>
auto StartDetached(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The future now has an error, which its reader handles like any other.
  }
  return result;
}

template <class Result>
bool IsReadyBy(const std::future<Result>& result, Deadline deadline) {
  return result.wait_until(deadline) == std::future_status::ready;
}

}  // namespace

Outposts::Outposts(EventLoop& loop, std::function<void()> on_call)
    : loop_(loop), on_call_(std::move(on_call)) {}

Outposts::~Outposts() { RemoveAll(outposts_, kPatienceWhenAsked); }

void Outposts::Open(pid_t pid, uid_t owner, const std::string& path) {
  Descriptor pidfd = OpenPidfd(pid);
  symbols::TargetFiles files(pid, owner);
  if (!pidfd || !files.was_seen()) throw Error(fmt::format("process {} has ended", pid));
  const SocketFolder folder(std::move(files), path);
  const Deadline deadline = DeadlineIn(kPatienceWhenAsked);
  const auto await = [&](auto work) {
    auto result = StartDetached(std::move(work));
    if (IsReadyBy(result, deadline)) return result.get();
    throw Error(fmt::format("{} of process {} does not answer; check the file system that has it",
                            Printable(path), pid));
  };

  const auto found = await([folder] { return std::pair(folder.Identify(), folder.HasSocket()); });
  auto outpost = std::ranges::find_if(outposts_, [&](const Outpost& known) {
    return known.owner == owner && known.id == found.first;
  });
  const bool is_new = outpost == outposts_.end();
  if (is_new && std::ranges::count(outposts_, owner, &Outpost::owner) >= kMostForUser) {
    throw Error(
        fmt::format("the daemon listens in {} containers of user {} already", kMostForUser, owner));
  }
  if (is_new || !found.second) {
    SocketFolder::Listener listener = await([folder] { return folder.Listen(); });
    if (is_new) outpost = outposts_.insert(outpost, {folder, owner});
    Adopt(*outpost, std::move(listener));
  }
  outpost->users[pid] = std::move(pidfd);
  TendSoon();
}

void Outposts::Adopt(Outpost& outpost, SocketFolder::Listener listener) {
  outpost.watch = loop_.Watch(listener.socket.get(), on_call_);
  outpost.listener = std::move(listener.socket);
  outpost.id = listener.folder;
}

void Outposts::Follow(const StoredStream& stream) {
  const auto pid = static_cast<pid_t>(stream.identity.process.pid);
  const std::string note = stream.folder + "/outpost";
  const auto outpost = std::ranges::find_if(
      outposts_, [&](const Outpost& known) { return known.users.contains(pid); });
  try {
    if (outpost != outposts_.end()) {
      ReplaceFile(note, outpost->folder.path());
    } else if (const auto folder = ReadWholeFile(note)) {
      Open(pid, stream.identity.owner, *folder);
    }
  } catch (const std::exception& error) {
    LogWarning("a process may not find the daemon again", {{"pid", pid}, {"cause", error.what()}});
  }
}

void Outposts::ListenForMounts(Descriptor listener) {
  if (listener) {
    if (mounted_listener_) on_call_();
    mounted_watch_.reset();
    mounted_listener_ = std::move(listener);
  }
  if (mounted_listener_ && !mounted_watch_) {
    mounted_watch_ = loop_.Watch(mounted_listener_.get(), on_call_);
  }
}

std::vector<Descriptor> Outposts::Accept() {
  std::vector<Descriptor> calls;
  for (int count = 0; mounted_watch_ && count <= SOMAXCONN; ++count) {
    Descriptor call(
        accept4(mounted_listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    // Out of descriptors; ListenForMounts, which comes each second, tries again.
    if (!call && errno != EAGAIN) mounted_watch_.reset();
    if (!call) break;
    calls.push_back(std::move(call));
  }
  for (Outpost& outpost : outposts_) {
    for (int count = 0; outpost.watch && count < kMostCallsAtOnce; ++count) {
      Descriptor call(
          accept4(outpost.listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!call && errno != EAGAIN) outpost.watch.reset();  // Out of descriptors; Tend tries again.
      if (!call) break;
      ucred peer{};
      socklen_t size = sizeof peer;
      getsockopt(call.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
      if (Descriptor pidfd = OpenPidfd(peer.pid)) outpost.users[peer.pid] = std::move(pidfd);
      calls.push_back(std::move(call));
    }
  }
  return calls;
}

void Outposts::TendSoon() {
  if (outposts_.empty() || std::exchange(will_tend_, true)) return;
  loop_.After(model::kSecond, [this] { Tend(); });
}

void Outposts::Tend() {
  will_tend_ = false;
  on_call_();  // A child may be calling whose parent has ended.
  std::list<Outpost> unused;
  for (auto next = outposts_.begin(); next != outposts_.end();) {
    const auto outpost = next++;
    std::erase_if(outpost->users, [](const auto& user) { return IsReadable(user.second); });
    if (outpost->users.empty()) {
      unused.splice(unused.end(), outposts_, outpost);
    } else if (!outpost->watch) {
      outpost->watch = loop_.Watch(outpost->listener.get(), on_call_);
    }
  }
  RemoveAll(unused, kPatienceWhenTending);
  MendAll();
  TendSoon();
}

// A cleaner may have been there. A folder that is slow gets no new work until it has answered.
void Outposts::MendAll() {
  for (Outpost& outpost : outposts_) {
    if (outpost.mending.valid()) continue;
    outpost.mending = StartDetached([folder = outpost.folder] {
      folder.KeepPassiveMark();
      return folder.HasSocket() ? SocketFolder::Listener() : folder.Listen();
    });
  }
  const Deadline deadline = DeadlineIn(kPatienceWhenTending);
  for (Outpost& outpost : outposts_) {
    if (!IsReadyBy(outpost.mending, deadline)) continue;
    try {
      if (auto listener = outpost.mending.get(); listener.socket)
        Adopt(outpost, std::move(listener));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Agents that are connected stay so, and the next second brings another try.
    }
  }
}

void Outposts::RemoveAll(const std::list<Outpost>& outposts, model::Nanos patience) {
  std::vector<std::future<void>> removals;
  for (const Outpost& outpost : outposts) {
    removals.push_back(StartDetached([folder = outpost.folder] { folder.Remove(); }));
  }
  const Deadline deadline = DeadlineIn(patience);
  for (const std::future<void>& removal : removals) removal.wait_until(deadline);
}

}  // namespace tailfin::daemon
