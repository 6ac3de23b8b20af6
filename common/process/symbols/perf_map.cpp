#include "common/process/symbols/perf_map.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>
#include <sstream>

#include "common/process/procfs.hpp"
#include "common/process/symbols/slow_files.hpp"
#include "common/settings/units.hpp"

namespace tailfin::symbols {
namespace {

constexpr size_t kReadSize = 1 << 20;  // Also the longest line.
constexpr size_t kMaxEntries = 1 << 20;
constexpr size_t kMaxNameSize = 1024;

}  // namespace

PerfMap::PerfMap(TargetFiles files)
    : files_(std::move(files)),
      path_(fmt::format("/tmp/perf-{}.map",
                        ProcessStatus::Read(files_.pid()).InnerId().value_or(files_.pid()))) {}

PerfMap::~PerfMap() {
  if (file_ && may_hang_) CloseSlowFile(std::move(*file_));
}

void PerfMap::Update() {
  if (!file_) {
    files_.Refresh();
    Descriptor descriptor = files_.OpenFile(path_);
    struct stat status {};
    // Anyone can leave a file or a link in /tmp.
    if (fstat(descriptor.get(), &status) != 0 || status.st_uid != files_.view().credentials.user)
      return;
    may_hang_ = MayHang(descriptor.get());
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
  const std::string_view name = Trim(std::string_view(line).substr(name_at, kMaxNameSize));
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
