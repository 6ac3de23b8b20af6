#include "tools/cli/recorder_home.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "common/process/procfs.hpp"
#include "common/process/symbols/process_memory.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::cli {
namespace {

namespace fs = std::filesystem;

// From what each descriptor is open on to its path in `folder`.
std::map<std::string, std::string> OpenFiles(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const int fd : ListNumbers(folder)) {
    const std::string path = fmt::format("{}/{}", folder, fd);
    std::error_code closed;
    files[fs::read_symlink(path, closed)] = path;
  }
  return files;
}

std::string MemoryName() { return fmt::format("/memfd:{} (deleted)", wire::kMemoryName); }

// The inode of the shared memory, if the agent's thread is connected and not detached.
std::optional<uint64_t> FindLiveMemory(pid_t pid, pid_t thread) {
  const auto files = OpenFiles(fmt::format("/proc/{}/task/{}/fd", pid, thread));
  const auto is_socket = [](const auto& file) { return file.first.starts_with("socket:"); };
  const auto found = files.find(MemoryName());
  if (found == files.end() || std::ranges::none_of(files, is_socket)) return std::nullopt;
  const Descriptor memory(
      open(found->second.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  uint32_t is_detached = 1;
  struct stat status {};
  if (pread(memory.get(), &is_detached, sizeof is_detached, offsetof(wire::Header, is_detached)) <
          0 ||
      is_detached != 0 || fstat(memory.get(), &status) != 0) {
    return std::nullopt;
  }
  return status.st_ino;
}

// The inode of what an agent without a thread shares, which it has only mapped.
std::optional<uint64_t> FindLightMemory(pid_t pid) {
  for (const symbols::Mapping& mapping : symbols::ReadMappings(LivingThread(pid))) {
    if (mapping.path.starts_with(fmt::format("/memfd:{}", wire::kMemoryName))) return mapping.inode;
  }
  return std::nullopt;
}

// A daemon keeps the memory mapped or open, and a lock file in its home open.
std::string FindHomeOfReader(uint64_t inode) {
  const auto is_memory = [&](const symbols::Mapping& mapping) {
    return mapping.inode == inode && mapping.path.starts_with("/memfd:");
  };
  for (const pid_t pid : ListNumbers("/proc")) {
    const auto stat = ProcessStat::Read(pid);
    if (!stat || stat->name() != "tailfind") continue;
    const std::string folder = fmt::format("/proc/{}/fd", pid);
    const auto is_open_memory = [&](int fd) {
      const std::string path = fmt::format("{}/{}", folder, fd);
      std::error_code closed;
      struct stat status {};
      return fs::read_symlink(path, closed).native().starts_with("/memfd:") &&
             ::stat(path.c_str(), &status) == 0 && status.st_ino == inode;
    };
    if (std::ranges::none_of(symbols::ReadMappings(pid), is_memory) &&
        std::ranges::none_of(ListNumbers(folder), is_open_memory))
      continue;
    for (const auto& [file, path] : OpenFiles(folder)) {
      if (file.ends_with("/daemon.lock")) return fs::path(file).parent_path();
    }
  }
  return "";
}

}  // namespace

std::optional<std::string> FindHomeOfRecorder(pid_t pid) {
  for (const pid_t thread : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const auto stat = ProcessStat::Read(pid, thread);
    if (!stat || stat->name() != wire::kLinkThreadName) continue;
    const auto inode = FindLiveMemory(pid, thread);
    return inode ? std::optional(FindHomeOfReader(*inode)) : std::nullopt;
  }
  const auto inode = FindLightMemory(pid);
  const std::string home = inode ? FindHomeOfReader(*inode) : "";
  return home.empty() ? std::nullopt : std::optional(home);
}

}  // namespace tailfin::cli
