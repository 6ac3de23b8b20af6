// The store's file operations. Each asserts that its thread holds no lock that streams share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.hpp"
#include "common/base/file.hpp"

namespace tailfin::daemon::store {

// Where a repository is, and what all its parts must know. It never changes.
struct Site {
  std::string root;
  bool is_durable;  // Another daemon may take it over.
  uint64_t block_size;
  const Clock& clock;

  // What `du` counts for a file of this size. The store calls that its room.
  uint64_t RoomFor(uint64_t size) const {
    return (size + block_size - 1) / block_size * block_size;
  }
  std::string FolderOf(uint32_t pid, uint64_t stream) const;
  // The path of something that lies beside the repository's folder.
  std::string Beside(const std::string& name) const;
};

File OpenFile(const std::string& path, int flags = O_RDONLY);
// The same with O_CREAT. It makes the folders that are missing.
File CreateFile(const std::string& path, int flags);
// Whether this errno means that the daemon lacks descriptors or memory, and says nothing of a file.
bool IsShortage(int code);
// Nothing if the file is missing or unreadable. Throws on a shortage.
std::optional<std::string> ReadSmallFile(const std::string& path);
// Replaces the file in one step. That needs room for both the old and the new.
void ReplaceSmallFile(const std::string& path, std::string_view bytes);
// The names in a folder; none if it is missing. Throws if it cannot be read.
std::vector<std::string> ListFolder(const std::string& path);
// Nothing if it is missing.
std::optional<uint64_t> SizeOf(const std::string& path);
// At least a block, also where folders take none.
uint64_t RoomOfFolder(const Site& site, const std::string& path);
// These give false if they fail.
bool LinkFile(const std::string& from, const std::string& to);
bool RenameFile(const std::string& from, const std::string& to, unsigned flags = 0);
bool CutFile(const std::string& path, uint64_t size);
bool RemoveFile(const std::string& path);
bool RemoveEmptyFolder(const std::string& path);
void RemoveTree(const std::string& path);

// The start in the name of a chunk's file; nothing for any other name.
std::optional<int64_t> StartInName(const std::string& name);

}  // namespace tailfin::daemon::store
