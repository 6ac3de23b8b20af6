#include "daemon/control/agent_mappings.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "format/wire/layout.hpp"

namespace tailfin::daemon {

bool MayMapMemory(pid_t pid, uint64_t inode) {
  const std::vector<symbols::Mapping> mappings = symbols::ReadMappings(pid);
  return mappings.empty() || std::ranges::any_of(mappings, [&](const symbols::Mapping& mapping) {
           return mapping.inode == inode && mapping.path.starts_with("/memfd:");
         });
}

std::vector<symbols::Mapping> FindMemories(pid_t pid, const std::string& name) {
  std::vector<symbols::Mapping> mappings = symbols::ReadMappings(pid);
  const std::string path = "/memfd:" + name;
  std::erase_if(mappings, [&](const symbols::Mapping& mapping) {
    return mapping.offset != 0 || !mapping.path.starts_with(path);
  });
  return mappings;
}

namespace {

std::string PathOfMapping(pid_t pid, const symbols::Mapping& mapping) {
  return fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, mapping.begin, mapping.end);
}

}  // namespace

bool CanReopenMappings() {
  static const bool can = [] {
    const std::vector<symbols::Mapping> own = symbols::ReadMappings(getpid());
    const auto file = std::ranges::find_if(
        own, [](const symbols::Mapping& mapping) { return mapping.inode != 0; });
    return file != own.end() &&
           Descriptor(open(PathOfMapping(getpid(), *file).c_str(), O_PATH | O_CLOEXEC));
  }();
  return can;
}

// The process may have mapped another file there meanwhile, or given one a memfd's name.
Descriptor ReopenMapping(pid_t pid, const symbols::Mapping& mapping) {
  const Descriptor place(open(PathOfMapping(pid, mapping).c_str(), O_PATH | O_CLOEXEC));
  const Descriptor own(memfd_create("tailfin-probe", MFD_CLOEXEC));
  struct statx found {};
  struct statx known {};
  constexpr int kFlags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
  if (statx(place.get(), "", kFlags, STATX_INO, &found) != 0 ||
      statx(own.get(), "", kFlags, STATX_INO, &known) != 0 || found.stx_ino != mapping.inode ||
      found.stx_dev_major != known.stx_dev_major || found.stx_dev_minor != known.stx_dev_minor) {
    return {};
  }
  return Descriptor(open(symbols::PathOf(place.get()).c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
}

// Every version begins with these two.
bool IsOfOlderVersion(const Descriptor& memory) {
  struct {
    uint64_t magic;
    uint32_t version;
  } start{};
  return fcntl(memory.get(), F_GET_SEALS) >= 0 &&
         pread(memory.get(), &start, sizeof start, 0) == sizeof start &&
         start.magic == wire::kMagic && start.version < wire::kVersion;
}

std::optional<std::string> ReadVariable(pid_t pid, const std::string& name) {
  const std::string all = '\0' + ReadWholeFile(fmt::format("/proc/{}/environ", pid)).value_or("");
  const size_t at = all.find('\0' + name + '=');
  if (at == std::string::npos) return std::nullopt;
  return &all[at + name.size() + 2];
}

}  // namespace tailfin::daemon
