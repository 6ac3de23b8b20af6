#include "common/process/process_owner.hpp"

#include <fmt/core.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cstdio>

#include "common/base/file.hpp"

namespace tailfin {
namespace {

std::optional<uid_t> FileOwner(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::optional(status.st_uid) : std::nullopt;
}

}  // namespace

std::optional<uid_t> NamespaceOwner(pid_t pid) {
  std::optional<uid_t> owner;
  Descriptor space(open(fmt::format("/proc/{}/ns/user", pid).c_str(), O_RDONLY | O_CLOEXEC));
  // The kernel refuses the parent of our own.
  while (Descriptor parent{ioctl(space.get(), NS_GET_PARENT)}) {
    if (uid_t maker = 0; ioctl(space.get(), NS_GET_OWNER_UID, &maker) == 0) owner = maker;
    space = std::move(parent);
  }
  return owner;
}

std::optional<uid_t> OwnerOf(pid_t pid) {
  const std::optional<uid_t> maker = NamespaceOwner(pid);
  return maker ? maker : FileOwner(fmt::format("/proc/{}", pid));
}

bool MayInspect(uid_t user, pid_t pid) {
  if (user == 0) return true;
  if (const std::optional<uid_t> maker = NamespaceOwner(pid)) return maker == user;
  const std::string status = ReadWholeFile(fmt::format("/proc/{}/status", pid)).value_or("");
  const auto after = [&](std::string_view key) {
    return &status[std::min(status.find(key), status.size())];
  };
  uid_t real = 0, effective = 0, saved = 0;
  char capabilities[17] = {};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them.
  return sscanf(after("\nUid:"), " Uid: %u %u %u", &real, &effective, &saved) == 3 &&
         real == user && effective == user && saved == user &&
         sscanf(after("\nCapPrm:"), " CapPrm: %16[0]", capabilities) == 1 &&
         capabilities[15] == '0' &&
         // The kernel gives these files to root once the process is not dumpable.
         FileOwner(fmt::format("/proc/{}/mem", pid)) == user;
}

}  // namespace tailfin
