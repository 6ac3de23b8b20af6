#include "common/process/symbols/process_memory.hpp"

#include <fmt/core.h>
#include <sys/uio.h>

#include <cinttypes>
#include <cstdio>
#include <sstream>

#include "common/base/file.hpp"
#include "common/process/procfs.hpp"

namespace tailfin::symbols {

std::vector<Mapping> ReadMappings(pid_t pid) {
  constexpr std::string_view kDeleted = " (deleted)";
  std::vector<Mapping> mappings;
  std::optional<std::string> text = ReadWholeFile(fmt::format("/proc/{}/maps", pid));
  if (!text || text->empty()) {
    text = ReadWholeFile(fmt::format("/proc/{}/task/{}/maps", pid, LivingThread(pid)));
  }
  std::istringstream lines(text.value_or(""));
  for (std::string line; std::getline(lines, line);) {
    Mapping mapping;
    char access[5] = {};
    int path_at = 0;
    if (sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n",
               &mapping.begin, &mapping.end, access, &mapping.offset, &mapping.inode,
               &path_at) != 5) {
      continue;
    }
    mapping.is_executable = access[2] == 'x';
    mapping.is_deleted = line.ends_with(kDeleted);
    mapping.path = line.substr(path_at);
    if (mapping.is_deleted) mapping.path.resize(mapping.path.size() - kDeleted.size());
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

std::vector<Mapping> ReadMappings(const TargetFiles& files) {
  std::vector<Mapping> mappings = ReadMappings(files.pid());
  if (!files.MayInspect()) mappings.clear();
  return mappings;
}

std::string ReadProcessMemory(pid_t pid, uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  const iovec local{bytes.data(), size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  ssize_t count = process_vm_readv(pid, &local, 1, &remote, 1, 0);
  if (count < 0 && errno == ESRCH) {
    count = process_vm_readv(LivingThread(pid), &local, 1, &remote, 1, 0);
  }
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

}  // namespace tailfin::symbols
