#include "common/process/symbols/file_version.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <chrono>

namespace tailfin::symbols {

FileVersion FileVersion::Of(int descriptor, bool may_wait) {
  struct statx file {};
  const int flags = AT_EMPTY_PATH | (may_wait ? 0 : AT_STATX_DONT_SYNC);
  if (statx(descriptor, "", flags, STATX_BASIC_STATS, &file) != 0) return {};
  const auto nanos = [](const statx_timestamp& time) {
    return static_cast<int64_t>(time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec);
  };
  return {.device = makedev(file.stx_dev_major, file.stx_dev_minor),
          .inode = file.stx_ino,
          .size = file.stx_size,
          .links = file.stx_nlink,
          .modified_at = nanos(file.stx_mtime),
          .changed_at = nanos(file.stx_ctime)};
}

int64_t FileVersion::Now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool FileVersion::IsRecent() const {
  constexpr std::chrono::nanoseconds kMoment = std::chrono::minutes(1);
  return links != 0 && changed_at > Now() - kMoment.count();
}

}  // namespace tailfin::symbols
