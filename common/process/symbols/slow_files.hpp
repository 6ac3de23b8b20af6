// A file on FUSE or on a network may never answer, and then even closing it waits for ever. Only
// work for the file's own process may take that risk. Any thread can be the last to let go of a
// file, though, so the daemon has such files closed in the background.
#pragma once

#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <chrono>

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

// What closes such a file. A program that serves several processes sets it before it opens any.
inline void (*slow_file_closer)(File file) = [](File /*closed_here*/) {};

inline void CloseSlowFile(File file) noexcept {
  try {
    slow_file_closer(std::move(file));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // It could not be handed on, so this thread has closed it.
  }
}

}  // namespace tailfin::symbols
