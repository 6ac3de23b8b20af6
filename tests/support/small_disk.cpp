#include "tests/support/small_disk.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/file.hpp"

namespace tailfin::testing {

bool EnterMountNamespace() {
  if (unshare(CLONE_NEWNS) != 0) {
    const std::string users = fmt::format("{0} {0} 1", geteuid());
    const std::string groups = fmt::format("{0} {0} 1", getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    try {
      File::Open("/proc/self/setgroups", O_WRONLY).Write("deny");
      File::Open("/proc/self/uid_map", O_WRONLY).Write(users);
      File::Open("/proc/self/gid_map", O_WRONLY).Write(groups);
    } catch (const SystemError&) {
      return false;
    }
  }
  return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

SmallDisk::SmallDisk(std::string folder, uint64_t size) : folder_(std::move(folder)) {
  std::filesystem::create_directories(folder_);
  const std::string options = fmt::format("size={},mode=0700", size);
  if (mount("small", folder_.c_str(), "tmpfs", 0, options.c_str()) != 0) {
    throw SystemError("cannot mount " + folder_, errno);
  }
}

SmallDisk::~SmallDisk() { umount2(folder_.c_str(), MNT_DETACH); }

void SmallDisk::Fill() const {
  const File filler = File::Open(folder_ + "/filler", O_WRONLY | O_CREAT | O_APPEND);
  static const std::string piece(1 << 20, 'x');
  while (write(filler.fd(), piece.data(), piece.size()) > 0) {
  }
}

void SmallDisk::Free() const { std::filesystem::remove(folder_ + "/filler"); }

uint64_t SmallDisk::FreeBytes() const { return std::filesystem::space(folder_).available; }

}  // namespace tailfin::testing
