#include "common/process/hotspot/cached_memory.hpp"

#include <algorithm>
#include <cstring>

#include "common/process/symbols/process_memory.hpp"

namespace tailfin::hotspot {
namespace {

constexpr size_t kPageSize = 4096;
constexpr size_t kMostPages = 8192;
constexpr size_t kMostReads = 1 << 25;

}  // namespace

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
      if (pages_.size() == kMostPages) return {};
      page = pages_.emplace(begin, symbols::ReadProcessMemory(pid_, begin, kPageSize)).first;
    }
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
  pages_.clear();
  recent_ = {};
  joined_.clear();
  reads_ = 0;
}

}  // namespace tailfin::hotspot
