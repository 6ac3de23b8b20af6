// The executable mappings of a process at one moment, kept up to date from the kernel's reports.
#pragma once

#include <algorithm>
#include <vector>

#include "common/process/symbols/process_memory.hpp"

namespace tailfin::symbols {

// The kernel does not report an unmapping, so a mapping stays until another takes its place.
class CodeMap {
 public:
  struct Entry {
    Mapping mapping;
    int64_t mapped_at = 0;  // Since 1970; 0 if it was found in /proc.
  };

  // In order of address.
  const std::vector<Entry>& entries() const { return entries_; }

  // A compiler that makes its code writable and executable by turns reports the same again and
  // again.
  bool HasGenerated(const Mapping& mapping) const {
    const auto at = FirstEndingAfter(mapping.begin);
    return mapping.inode == 0 && at != entries_.end() && at->mapping.inode == 0 &&
           at->mapping.path == mapping.path && at->mapping.begin <= mapping.begin &&
           at->mapping.end >= mapping.end;
  }

  void Add(Entry added) {
    const uint64_t begin = added.mapping.begin, end = added.mapping.end;
    const auto first = FirstEndingAfter(begin);
    auto last = first;
    while (last != entries_.end() && last->mapping.begin < end) ++last;
    std::vector<Entry> parts;
    if (first != last && first->mapping.begin < begin)
      parts.emplace_back(*first).mapping.end = begin;
    parts.push_back(std::move(added));
    if (first != last && last[-1].mapping.end > end) {
      Mapping& rest = parts.emplace_back(last[-1]).mapping;
      if (rest.inode != 0) rest.offset += end - rest.begin;
      rest.begin = end;
    }
    entries_.insert(entries_.erase(first, last), parts.begin(), parts.end());
  }

 private:
  std::vector<Entry>::const_iterator FirstEndingAfter(uint64_t address) const {
    return std::partition_point(entries_.begin(), entries_.end(),
                                [&](const Entry& entry) { return entry.mapping.end <= address; });
  }

  std::vector<Entry> entries_;
};

}  // namespace tailfin::symbols
