// Tells one content of a file from the next, without reading it.
#pragma once

#include <compare>
#include <cstdint>

namespace tailfin::symbols {

// A copy can keep a file's size, its inode and its time of modification. Only the kernel sets the
// time of change, so that is what counts. Times are in nanoseconds since 1970.
struct FileVersion {
  // All is 0 if the file does not say. Without `may_wait`, a remote file system is not asked.
  static FileVersion Of(int descriptor, bool may_wait = true);
  // On the same clock as the times of files.
  static int64_t Now();

  // Whether it was changed a moment ago, as by a build or a test that may soon overwrite it.
  bool IsRecent() const;
  auto operator<=>(const FileVersion&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint32_t links = 0;
  int64_t modified_at = 0;
  int64_t changed_at = 0;  // A new name, owner or mode changes it too.
};

}  // namespace tailfin::symbols
