#include "daemon/store/files.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "common/base/error.hpp"
#include "daemon/store/lock.hpp"

namespace tailfin::daemon::store {

std::string Site::FolderOf(uint32_t pid, uint64_t stream) const {
  return fmt::format("{}/{}-{:016x}", root, pid, stream);
}

std::string Site::Beside(const std::string& name) const {
  return std::filesystem::path(root).replace_filename(name);
}

File OpenFile(const std::string& path, int flags) {
  Mutex::AssertMayUseDisk();
  return File::Open(path, flags);
}

File CreateFile(const std::string& path, int flags) {
  Mutex::AssertMayUseDisk();
  flags |= O_CREAT;
  if (Descriptor file(open(path.c_str(), flags | O_CLOEXEC, 0600)); file) {
    return {std::move(file), path};
  }
  const std::string folder = path.substr(0, path.rfind('/'));
  if (errno == ENOENT && mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) throw SystemError("cannot make " + folder, error.value());
  }
  return File::Open(path, flags);
}

bool IsShortage(int code) { return code == EMFILE || code == ENFILE || code == ENOMEM; }

std::optional<std::string> ReadSmallFile(const std::string& path) {
  Mutex::AssertMayUseDisk();
  std::optional<std::string> bytes = ReadWholeFile(path);
  if (const int code = errno; !bytes && IsShortage(code)) {
    throw SystemError("cannot read " + path, code);
  }
  return bytes;
}

void ReplaceSmallFile(const std::string& path, std::string_view bytes) {
  Mutex::AssertMayUseDisk();
  const std::string draft = path + ".new";
  try {
    CreateFile(draft, O_WRONLY | O_TRUNC).Write(bytes);
    if (!RenameFile(draft, path)) throw SystemError("cannot replace " + path, errno);
  } catch (const SystemError&) {
    RemoveFile(draft);
    throw;
  }
}

std::vector<std::string> ListFolder(const std::string& path) {
  Mutex::AssertMayUseDisk();
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (const int code = errno; !folder && code != ENOENT) {
    throw SystemError("cannot read " + path, code);
  }
  std::vector<std::string> names;
  while (folder) {
    errno = 0;
    const dirent* const entry = readdir(folder.get());
    if (entry == nullptr) {
      if (const int code = errno; code != 0) throw SystemError("cannot read " + path, code);
      break;
    }
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

std::optional<uint64_t> SizeOf(const std::string& path) {
  Mutex::AssertMayUseDisk();
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status.st_size;
}

uint64_t RoomOfFolder(const Site& site, const std::string& path) {
  Mutex::AssertMayUseDisk();
  struct stat status {};
  stat(path.c_str(), &status);
  return std::max<uint64_t>(site.block_size, status.st_blocks * 512);
}

bool LinkFile(const std::string& from, const std::string& to) {
  Mutex::AssertMayUseDisk();
  return link(from.c_str(), to.c_str()) == 0;
}

bool RenameFile(const std::string& from, const std::string& to, unsigned flags) {
  Mutex::AssertMayUseDisk();
  return renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0;
}

bool CutFile(const std::string& path, uint64_t size) {
  Mutex::AssertMayUseDisk();
  return truncate(path.c_str(), static_cast<off_t>(size)) == 0;
}

bool RemoveFile(const std::string& path) {
  Mutex::AssertMayUseDisk();
  return unlink(path.c_str()) == 0;
}

bool RemoveEmptyFolder(const std::string& path) {
  Mutex::AssertMayUseDisk();
  return rmdir(path.c_str()) == 0 || errno == ENOENT;
}

// Unlike std::filesystem::remove_all, it goes on when another thread takes a file away.
void RemoveTree(const std::string& path) {
  if (RemoveEmptyFolder(path)) return;
  try {
    for (const std::string& name : ListFolder(path)) {
      const std::string entry = fmt::format("{}/{}", path, name);
      if (!RemoveFile(entry) && errno == EISDIR) RemoveTree(entry);
    }
  } catch (const SystemError&) {
    return;  // The next daemon finds what is left.
  }
  RemoveEmptyFolder(path);
}

std::optional<int64_t> StartInName(const std::string& name) {
  const int64_t start = atoll(name.c_str());
  if (name != fmt::format("{}.tfin", start)) return std::nullopt;
  return start;
}

}  // namespace tailfin::daemon::store
