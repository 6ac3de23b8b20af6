// A file on FUSE or on a network may never answer, and then even closing it waits forever. Only a
// thread that works for the file's own process may take that risk. Any thread can be the last to
// let go of a file, though, so such files are closed on a thread of their own.
#pragma once

#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/base/file.hpp"

namespace tailfin::symbols {

// After this long, nobody waits for work on a process's files any more. The work itself goes on.
inline constexpr std::chrono::seconds kPatienceWithFiles{30};

// The question goes to the file system too, so ask where the file is opened.
inline bool MayHang(int descriptor) {
  constexpr int64_t kLocal[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                TMPFS_MAGIC,      SQUASHFS_MAGIC,  OVERLAYFS_SUPER_MAGIC};
  struct statfs system {};
  return fstatfs(descriptor, &system) != 0 || std::ranges::count(kLocal, system.f_type) == 0;
}

inline void CloseInBackground(File file) noexcept {
  try {
    std::thread([closed_at_the_end = std::move(file)] {}).detach();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // There was no thread to be had, so this one has closed it.
  }
}

}  // namespace tailfin::symbols
