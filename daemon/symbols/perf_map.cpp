#include "daemon/symbols/perf_map.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>
#include <sstream>

#include "daemon/symbols/elf_file.hpp"
#include "format/wire/units.hpp"

namespace tailfin::symbols {
namespace {

constexpr size_t kReadSize = 1 << 20;  // Also the longest line.
constexpr size_t kMaxEntries = 1 << 20;
constexpr size_t kMaxNameSize = 1024;

// The pid by which the process knows itself.
std::string InnermostPid(pid_t pid) {
  const std::string status = ReadWholeFile(fmt::format("/proc/{}/status", pid)).value_or("");
  const size_t end = status.find('\n', status.find("NSpid:"));
  if (end == std::string::npos) return std::to_string(pid);
  const size_t begin = status.rfind('\t', end) + 1;
  return status.substr(begin, end - begin);
}

}  // namespace

PerfMap::PerfMap(pid_t pid)
    : root_(open(fmt::format("/proc/{}/root", pid).c_str(), O_PATH | O_CLOEXEC)),
      path_(fmt::format("/tmp/perf-{}.map", InnermostPid(pid))) {
  struct stat status {};
  owner_ = stat(fmt::format("/proc/{}", pid).c_str(), &status) == 0 ? status.st_uid : geteuid();
  if (root_) path_ = fmt::format("/proc/self/fd/{}{}", root_.get(), path_);
}

void PerfMap::Update() {
  if (!file_) {
    Descriptor descriptor = OpenRegularFile(path_);
    struct stat status {};
    // Anyone can leave a file or a link in /tmp.
    if (fstat(descriptor.get(), &status) != 0 || status.st_uid != owner_) return;
    file_.emplace(std::move(descriptor), path_);
  }
  const uint64_t size = file_->Size();
  if (size < read_to_) read_to_ = 0;
  while (read_to_ < size) {
    std::string bytes = file_->Read(read_to_, std::min<uint64_t>(kReadSize, size - read_to_));
    bytes.resize(bytes.rfind('\n') + 1);
    if (bytes.empty()) return;
    read_to_ += bytes.size();
    std::istringstream lines(bytes);
    for (std::string line; std::getline(lines, line);) AddLine(line);
  }
}

void PerfMap::AddLine(const std::string& line) {
  uint64_t begin = 0;
  uint64_t size = 0;
  int name_at = 0;
  if (sscanf(line.c_str(), "%" SCNx64 " %" SCNx64 " %n", &begin, &size, &name_at) != 2) return;
  const std::string_view name = wire::Trim(std::string_view(line).substr(name_at, kMaxNameSize));
  if (begin + size <= begin || name.empty()) return;
  auto first = entries_.lower_bound(begin);
  if (first != entries_.begin() && std::prev(first)->second.end > begin) --first;
  entries_.erase(first, entries_.lower_bound(begin + size));
  if (entries_.size() < kMaxEntries) entries_[begin] = {begin + size, std::string(name)};
}

std::optional<std::string> PerfMap::Find(uint64_t address) const {
  const auto after = entries_.upper_bound(address);
  if (after == entries_.begin() || address >= std::prev(after)->second.end) return std::nullopt;
  return std::prev(after)->second.name;
}

}  // namespace tailfin::symbols
