// The counters that HotSpot keeps for jstat. Reading one is a load, which any thread may do at any
// time. There are none under -XX:-UsePerfData.
#pragma once

#include <string_view>
#include <vector>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

// One that the JVM lacks reads as 0, or as empty.
class PerfCounter {
 public:
  PerfCounter() = default;
  PerfCounter(Address data, size_t length) : data_(data), length_(length) {}

  static PerfCounter Find(std::string_view name);
  static std::vector<PerfCounter> FindAll(std::string_view pattern);

  explicit operator bool() const { return data_ != 0; }
  int64_t Number() const { return data_ != 0 && length_ == 0 ? Load<int64_t>(data_) : 0; }
  std::string_view Text() const;

 private:
  Address data_ = 0;
  size_t length_ = 0;  // Of the room for a text; 0 for a number.
};

int64_t Sum(const std::vector<PerfCounter>& counters);

}  // namespace tailfin::jvm
