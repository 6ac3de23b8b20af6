#include "daemon/containers/outposts.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "daemon/containers/passive_mark.hpp"
#include "daemon/log.hpp"
#include "daemon/observe/processor_sampling.hpp"
#include "format/base/error.hpp"
#include "format/base/procfs.hpp"
#include "format/base/text.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

constexpr ptrdiff_t kMostForUser = 1024;
constexpr int kMostCallsAtOnce = 256;

Descriptor LocateParent(const symbols::TargetFiles& files, const std::filesystem::path& path) {
  return files.Locate(path.parent_path(), O_DIRECTORY);
}

// Closed, with errno set, unless it is the user's alone.
Descriptor MakePrivateFolder(const symbols::TargetFiles& files, const std::filesystem::path& path) {
  const Descriptor parent = LocateParent(files, path);
  const symbols::ActingAs target = files.Act();
  const std::string name = path.filename();
  if (!parent || !target || (mkdirat(parent.get(), name.c_str(), 0700) != 0 && errno != EEXIST)) {
    return {};
  }
  Descriptor folder = files.Locate(path, O_DIRECTORY | O_NOFOLLOW);
  struct stat status {};
  if (!folder || fstat(folder.get(), &status) != 0) return {};
  errno = EEXIST;
  const bool is_private =
      status.st_uid == files.view().credentials.user && (status.st_mode & 077) == 0;
  return is_private ? std::move(folder) : Descriptor();
}

void KeepPassiveMark(const symbols::TargetFiles& files, const Descriptor& folder) {
  const bool is_wanted = perf::CanSampleProcessors();  // While this thread has its capabilities.
  if (const symbols::ActingAs target = files.Act()) SetPassiveMark(folder, is_wanted);
}

}  // namespace

Outposts::Outposts(EventLoop& loop, std::function<void()> on_call)
    : loop_(loop), on_call_(std::move(on_call)) {}

Outposts::~Outposts() { std::ranges::for_each(outposts_, Remove); }

void Outposts::Open(pid_t pid, uid_t owner, const std::string& folder) {
  Descriptor pidfd = OpenPidfd(pid);
  Outpost fresh{symbols::TargetFiles(pid, owner), owner, folder};
  if (!pidfd || !fresh.files.was_seen()) throw Error(fmt::format("process {} has ended", pid));
  const Descriptor place = fresh.files.Locate(folder);
  auto outpost = std::ranges::find_if(outposts_, [&](const Outpost& known) {
    return known.owner == owner &&
           symbols::IsSameFile(symbols::PathOf(known.folder.get()), symbols::PathOf(place.get()));
  });
  if (outpost == outposts_.end()) {
    if (std::ranges::count(outposts_, owner, &Outpost::owner) >= kMostForUser) {
      throw Error(fmt::format("the daemon listens in {} containers of user {} already",
                              kMostForUser, owner));
    }
    Listen(fresh);
    outpost = outposts_.insert(outpost, std::move(fresh));
  } else if (!outpost->files.Locate(outpost->path + '/' + wire::kAgentSocket)) {
    Listen(*outpost);
  }
  outpost->users[pid] = std::move(pidfd);
  TendSoon();
}

void Outposts::Listen(Outpost& outpost) {
  Descriptor folder = MakePrivateFolder(outpost.files, outpost.path);
  if (folder) KeepPassiveMark(outpost.files, folder);
  Descriptor listener;
  const auto listen_there = [&] {
    const symbols::ActingAs target = outpost.files.Act();
    if (!target) return false;
    unlinkat(folder.get(), wire::kAgentSocket, 0);
    listener = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    return wire::UseSocketIn(symbols::PathOf(folder.get()), wire::kAgentSocket, listener.get(),
                             bind) &&
           listen(listener.get(), SOMAXCONN) == 0;
  };
  if (!folder || !listen_there()) {
    const int error = errno;
    throw SystemError(fmt::format("the daemon cannot listen in {} of process {}, as user {}",
                                  Printable(outpost.path), outpost.files.pid(),
                                  outpost.files.view().credentials.user),
                      error);
  }
  outpost.watch = loop_.Watch(listener.get(), on_call_);
  outpost.listener = std::move(listener);
  outpost.folder = std::move(folder);
}

void Outposts::Follow(const StoredStream& stream) {
  const auto pid = static_cast<pid_t>(stream.identity.process.pid);
  const std::string note = stream.folder + "/outpost";
  const auto outpost = std::ranges::find_if(
      outposts_, [&](const Outpost& known) { return known.users.contains(pid); });
  try {
    if (outpost != outposts_.end()) {
      ReplaceFile(note, outpost->path);
    } else if (const auto folder = ReadWholeFile(note)) {
      Open(pid, stream.identity.owner, *folder);
    }
  } catch (const Error& error) {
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
  std::erase_if(outposts_, [](Outpost& outpost) {
    std::erase_if(outpost.users, [](const auto& user) { return IsReadable(user.second); });
    if (outpost.users.empty()) Remove(outpost);
    return outpost.users.empty();
  });
  for (Outpost& outpost : outposts_) {
    if (!outpost.watch) outpost.watch = loop_.Watch(outpost.listener.get(), on_call_);
    KeepPassiveMark(outpost.files, outpost.folder);
    if (outpost.files.Locate(outpost.path + '/' + wire::kAgentSocket)) continue;
    try {
      Listen(outpost);        // A cleaner has been there.
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Agents that are connected stay so, and the next second brings another try.
    }
  }
  TendSoon();
}

void Outposts::Remove(const Outpost& outpost) {
  const Descriptor parent = LocateParent(outpost.files, outpost.path);
  if (const symbols::ActingAs target = outpost.files.Act()) {
    unlinkat(outpost.folder.get(), wire::kAgentSocket, 0);
    SetPassiveMark(outpost.folder, false);
    unlinkat(parent.get(), std::filesystem::path(outpost.path).filename().c_str(), AT_REMOVEDIR);
  }
}

}  // namespace tailfin::daemon
