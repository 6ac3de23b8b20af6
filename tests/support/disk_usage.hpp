#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>

namespace tailfin::testing {

// What `du` says of everything in a folder: whole blocks, folders too, and a linked file once.
inline uint64_t DiskUsage(const std::string& folder) {
  std::set<ino_t> seen;
  uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    struct stat status {};
    if (lstat(entry.path().c_str(), &status) == 0 && seen.insert(status.st_ino).second) {
      bytes += status.st_blocks * 512;
    }
  }
  return bytes;
}

}  // namespace tailfin::testing
