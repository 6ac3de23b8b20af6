// Which Python functions have been seen to call which, by the addresses of their code.
#pragma once

#include <unordered_map>

#include "common/process/python/layout.hpp"

namespace tailfin::python {

class KnownCalls {
 public:
  void Note(Address caller, Address callee) {
    if (pairs_ >= kMostPairs) *this = {};
    Callers& callers = callers_[callee];
    ++callers.all;
    if (callers.each[caller]++ == 0) ++pairs_;
  }

  // Only its usual caller counts, since a rare one may come from a reading that only seemed good.
  bool Has(Address caller, Address callee) const {
    const auto callers = callers_.find(callee);
    if (callers == callers_.end()) return false;
    const auto count = callers->second.each.find(caller);
    return count != callers->second.each.end() && 2 * count->second > callers->second.all + 1;
  }

 private:
  static constexpr size_t kMostPairs = 4096;
  struct Callers {
    uint64_t all = 0;
    std::unordered_map<Address, uint64_t> each;
  };
  std::unordered_map<Address, Callers> callers_;
  size_t pairs_ = 0;
};

}  // namespace tailfin::python
