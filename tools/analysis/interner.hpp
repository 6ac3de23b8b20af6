#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace tailfin::analysis {

// Numbers distinct values from 0, in the order in which they first come.
template <class T>
class Interner {
 public:
  uint32_t Add(const T& value) {
    const auto [entry, is_new] = ids_.try_emplace(value, size());
    if (is_new) values_.push_back(&entry->first);
    return entry->second;
  }
  const T& operator[](uint32_t id) const { return *values_[id]; }
  uint32_t size() const { return static_cast<uint32_t>(values_.size()); }

 private:
  std::map<T, uint32_t> ids_;
  std::vector<const T*> values_;
};

}  // namespace tailfin::analysis
