#include "common/process/hotspot/cached_memory.hpp"

#include <sys/uio.h>
#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "common/process/symbols/process_memory.hpp"

namespace tailfin::hotspot {
namespace {

// A read of a few words need not copy a whole page of the kernel's.
constexpr size_t kPageSize = 1024;
constexpr size_t kMostPages = 4 * (8192);
constexpr size_t kMostReads = 1 << 25;

}  // namespace

// One system call for all of them costs a fraction of one for each.
void CachedMemory::ReadAhead() {
  std::vector<uint64_t> wanted = std::exchange(used_, {});
  notes_use_ = true;
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  std::erase_if(wanted, [&](uint64_t begin) { return pages_.contains(begin); });
  wanted.resize(std::min<size_t>(wanted.size(), IOV_MAX));
  if (wanted.empty()) return;
  std::vector<iovec> local, remote;
  for (const uint64_t begin : wanted) {
    local.push_back(
        {pages_.emplace(begin, std::string(kPageSize, '\0')).first->second.data(), kPageSize});
    remote.push_back({reinterpret_cast<void*>(begin), kPageSize});
  }
  // It stops at the first page that cannot be read.
  const ssize_t count =
      process_vm_readv(pid_, local.data(), local.size(), remote.data(), remote.size(), 0);
  for (size_t at = std::max<ssize_t>(count, 0) / kPageSize; at < wanted.size(); ++at)
    pages_.erase(wanted[at]);
}

std::string_view CachedMemory::RestOfPage(uint64_t address) {
  if (++reads_ > kMostReads) return {};
  if (address >= stack_.limit && address < stack_.base) {
    const uint64_t offset = address - stack_.begin;
    return offset < stack_.bytes.size() ? stack_.bytes.substr(offset) : std::string_view();
  }
  const uint64_t begin = address - address % kPageSize;
  auto& [recent_begin, bytes] = recent_[begin / kPageSize % recent_.size()];
  if (recent_begin != begin || bytes.empty()) {
    auto page = pages_.find(begin);
    if (page == pages_.end()) {
      if (pages_.size() >= kMostPages) return {};
      page = pages_.emplace(begin, symbols::ReadProcessMemory(pid_, begin, kPageSize)).first;
    }
    if (notes_use_ && used_.size() < kMostPages) used_.push_back(begin);
    recent_begin = begin;
    bytes = page->second;
  }
  return bytes.substr(std::min<size_t>(address - begin, bytes.size()));
}

void CachedMemory::Read(uint64_t address, void* to, size_t size) {
  std::memset(to, 0, size);
  for (size_t done = 0; done < size;) {
    const std::string_view rest = RestOfPage(address + done);
    if (rest.empty()) return;
    done += rest.copy(static_cast<char*>(to) + done, size - done);
  }
}

std::string_view CachedMemory::Bytes(uint64_t address, size_t size) {
  size = std::min(size, kLongestText);
  const std::string_view rest = RestOfPage(address);
  if (rest.size() >= size) return rest.substr(0, size);
  if (rest.empty() || joined_.size() == kMostPages) return {};
  std::string& joined = joined_.emplace_back(size, '\0');
  Read(address, joined.data(), size);
  return joined;
}

std::string_view CachedMemory::Text(uint64_t address) {
  std::string_view text = RestOfPage(address).substr(0, kLongestText);
  if (text.find('\0') == std::string_view::npos) text = Bytes(address, kLongestText);
  return text.substr(0, text.find('\0'));
}

void CachedMemory::Forget() {
  notes_use_ = false;
  pages_.clear();
  recent_ = {};
  joined_.clear();
  reads_ = 0;
}

}  // namespace tailfin::hotspot
