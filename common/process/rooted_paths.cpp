#include "common/process/rooted_paths.hpp"

#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <climits>
#include <vector>

#include "common/process/procfs.hpp"

namespace tailfin {
namespace {

// Container runtimes have answered calls that they did not know with EPERM.
bool IsMissingCall() { return errno == ENOSYS || errno == EPERM; }

}  // namespace

Descriptor LocateInRoot(const Descriptor& root, const std::string& path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(O_PATH | O_CLOEXEC | flags),
                     .mode = 0,
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  // A rename anywhere on the machine makes the kernel doubt a path with "..".
  for (int tries = 1;; ++tries) {
    const long fd = syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how);
    if (fd < 0 && IsMissingCall()) return WalkInRoot(root, path, flags);
    if (fd >= 0 || errno != EAGAIN || tries == 16) return Descriptor(static_cast<int>(fd));
  }
}

// The kernel is never given a link or "..". So a folder that is moved meanwhile leads nowhere else.
Descriptor WalkInRoot(const Descriptor& root, const std::string& path, int flags) {
  constexpr int kMostLinks = 40;
  const auto fail = [](int error) { return errno = error, Descriptor(); };
  std::vector<Descriptor> way;  // From below the root to the place that has been reached.
  const auto here = [&] { return way.empty() ? root.get() : way.back().get(); };
  std::string rest = path + ((flags & O_DIRECTORY) != 0 ? "/" : "");
  for (int links = 0; !rest.empty();) {
    const size_t slash = std::min(rest.find('/'), rest.size());
    const std::string name = rest.substr(0, slash);
    const bool is_last = slash == rest.size();
    rest.erase(0, slash + 1);
    if (name == ".." && !way.empty()) way.pop_back();
    if (name.empty() || name == "." || name == "..") continue;
    Descriptor next(openat(here(), name.c_str(), O_PATH | O_CLOEXEC | O_NOFOLLOW));
    struct stat status {};
    if (!next || fstat(next.get(), &status) != 0) return fail(errno);
    if (!S_ISLNK(status.st_mode) || (is_last && (flags & O_NOFOLLOW) != 0)) {
      if (!is_last && !S_ISDIR(status.st_mode)) return fail(ENOTDIR);
      way.push_back(std::move(next));
      continue;
    }
    if (++links > kMostLinks) return fail(ELOOP);
    std::string target(PATH_MAX, '\0');
    const ssize_t size = readlinkat(next.get(), "", target.data(), target.size());
    if (size <= 0) return fail(size < 0 ? errno : ENOENT);
    target.resize(size);
    if (target.starts_with('/')) way.clear();
    rest.insert(0, is_last ? target : target + '/');
  }
  return Descriptor(fcntl(here(), F_DUPFD_CLOEXEC, 0));
}

// The older call would judge by the real user, so without the newer the mode decides.
bool MayAccess(const Descriptor& place, int access) {
  if (syscall(SYS_faccessat2, place.get(), "", access, AT_EACCESS | AT_EMPTY_PATH) == 0)
    return true;
  struct stat status {};
  struct statvfs mount {};
  if (!IsMissingCall() || fstat(place.get(), &status) != 0) return false;
  if ((access & W_OK) != 0 && fstatvfs(place.get(), &mount) == 0 && (mount.f_flag & ST_RDONLY) != 0)
    return errno = EROFS, false;
  const bool is_member =
      status.st_gid == static_cast<gid_t>(setfsgid(-1)) || group_member(status.st_gid) != 0;
  const int shift = status.st_uid == static_cast<uid_t>(setfsuid(-1)) ? 6 : is_member ? 3 : 0;
  errno = EACCES;
  return setfsuid(-1) == 0 || (static_cast<int>(status.st_mode) >> shift & access) == access;
}

uint64_t MountIdOf(const Descriptor& place) {
  struct statx status {};
  statx(place.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status);
  if ((status.stx_mask & STATX_MNT_ID) != 0) return status.stx_mnt_id;
  const ProcessStatus info(
      ReadWholeFile(fmt::format("/proc/self/fdinfo/{}", place.get())).value_or(""));
  return strtoull(info.Field("mnt_id").c_str(), nullptr, 10);
}

}  // namespace tailfin
