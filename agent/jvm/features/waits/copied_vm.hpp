// The agent's own JVM, read through copies of its pages, for the views of common/walk/hotspot.
// Another thread may wake and free what is being read, and no read faults then.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "agent/jvm/vm/vm_structs.hpp"
#include "agent/platform/memory_file.hpp"

namespace tailfin::jvm {

class CopiedVm {
 public:
  struct Pages {
    agent::MemoryFile file;
    std::map<Address, std::string> by_address = {};
    std::deque<std::string> texts = {};
    size_t reads = 0;
  };

  explicit CopiedVm(Pages& pages) : pages_(&pages) {}

  const VmLayout* operator->() const { return &vm; }
  void Read(Address address, void* to, size_t size) const {
    std::memset(to, 0, size);
    for (size_t done = 0; done < size;) {
      const std::string_view rest = RestOfPage(address + done);
      if (rest.empty()) return;
      done += rest.copy(static_cast<char*>(to) + done, size - done);
    }
  }
  static bool MayRead(Address /*address*/) { return true; }
  template <class Function>
  static bool Guarded(const Function& read) {
    read();
    return true;
  }
  std::string_view Bytes(Address address, size_t size) const {
    size = std::min(size, kLongestText);
    if (const std::string_view rest = RestOfPage(address); rest.size() >= size || rest.empty()) {
      return {rest.data(), std::min(size, rest.size())};
    }
    if (pages_->texts.size() == kMostPages) return {};
    std::string& joined = pages_->texts.emplace_back(size, '\0');
    Read(address, joined.data(), size);
    return joined;
  }
  std::string_view Text(Address address) const {
    const std::string_view bytes = Bytes(address, 128);
    return {bytes.data(), std::min(bytes.find('\0'), bytes.size())};
  }
  static std::atomic<Address>& compiled_name() { return OwnVm::compiled_name(); }

 private:
  static constexpr size_t kPageSize = 1024, kMostPages = 2048, kMostReads = 1 << 22,
                          kLongestText = 1024;

  std::string_view RestOfPage(Address address) const {
    const Address begin = address - address % kPageSize;
    auto& pages = pages_->by_address;
    if (++pages_->reads > kMostReads || (pages.size() == kMostPages && !pages.contains(begin)))
      return {};
    const auto [page, is_new] = pages.try_emplace(begin, kPageSize, '\0');
    std::string& bytes = page->second;
    if (is_new) bytes.resize(pages_->file.Copy(begin, bytes).size());
    return bytes.empty() ? ""
                         : std::string_view(&bytes[address - begin], kPageSize - (address - begin));
  }

  Pages* pages_;
};

}  // namespace tailfin::jvm
