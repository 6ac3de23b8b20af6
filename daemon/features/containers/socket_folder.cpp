#include "daemon/features/containers/socket_folder.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "daemon/features/containers/agent_backlog.hpp"
#include "daemon/features/containers/passive_mark.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

std::optional<SocketFolder::Id> IdOfFolder(const Descriptor& folder) {
  struct stat status {};
  if (fstat(folder.get(), &status) != 0) return std::nullopt;
  return SocketFolder::Id{status.st_dev, status.st_ino};
}

}  // namespace

Descriptor SocketFolder::LocateParent() const {
  return files_.Locate(std::filesystem::path(path_).parent_path(), O_DIRECTORY);
}

Descriptor SocketFolder::LocatePrivate() const {
  Descriptor folder = files_.Locate(path_, O_DIRECTORY | O_NOFOLLOW);
  const symbols::ActingAs target = files_.Act();
  struct stat status {};
  if (!folder || !target || fstat(folder.get(), &status) != 0) return {};
  errno = EEXIST;
  const bool is_private =
      status.st_uid == files_.view().credentials.user && (status.st_mode & 077) == 0;
  return is_private ? std::move(folder) : Descriptor();
}

std::optional<SocketFolder::Id> SocketFolder::Identify() const {
  return IdOfFolder(files_.Locate(path_));
}

bool SocketFolder::HasSocket() const {
  return static_cast<bool>(files_.Locate(path_ + '/' + wire::kAgentSocket));
}

SocketFolder::Listener SocketFolder::Listen() const {
  const bool is_passive = perf::CanSampleProcessors();  // While this thread has its capabilities.
  const auto require = [&](bool has_worked) {
    if (has_worked) return;
    const int error = errno;
    throw SystemError(fmt::format("the daemon cannot listen in {} of process {}, as user {}",
                                  Printable(path_), files_.pid(), files_.view().credentials.user),
                      error);
  };
  const Descriptor parent = LocateParent();
  require(static_cast<bool>(parent));
  const symbols::ActingAs target = files_.Act();
  require(static_cast<bool>(target));
  const std::string name = std::filesystem::path(path_).filename();
  require(mkdirat(parent.get(), name.c_str(), 0700) == 0 || errno == EEXIST);
  const Descriptor folder = LocatePrivate();
  require(static_cast<bool>(folder));

  SetPassiveMark(folder, is_passive);
  unlinkat(folder.get(), wire::kAgentSocket, 0);
  Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  require(
      wire::UseSocketIn(symbols::PathOf(folder.get()), wire::kAgentSocket, listener.get(), bind) &&
      listen(listener.get(), kAgentBacklog) == 0);
  return {IdOfFolder(folder).value_or(Id()), std::move(listener)};
}

void SocketFolder::KeepPassiveMark() const {
  const bool is_passive = perf::CanSampleProcessors();  // While this thread has its capabilities.
  const Descriptor folder = LocatePrivate();
  if (const symbols::ActingAs target = files_.Act()) SetPassiveMark(folder, is_passive);
}

void SocketFolder::Remove() const {
  const Descriptor parent = LocateParent();
  const Descriptor folder = LocatePrivate();
  if (const symbols::ActingAs target = files_.Act(); target && folder) {
    unlinkat(folder.get(), wire::kAgentSocket, 0);
    SetPassiveMark(folder, false);
    unlinkat(parent.get(), std::filesystem::path(path_).filename().c_str(), AT_REMOVEDIR);
  }
}

}  // namespace tailfin::daemon
