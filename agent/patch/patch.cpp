#include "agent/patch/patch.hpp"

#include <cstring>

namespace tailfin::agent {

Patch::State Patch::Inspect() const {
  const std::string_view now(reinterpret_cast<const char*>(function_), head_.size());
  if (now == head_) return State::kOriginal;
  // Even if a debugger has since put a breakpoint nearby, the jump is ours to take out.
  return now.substr(offset_, jump_.size()) == jump_ ? State::kApplied : State::kForeign;
}

bool Patch::Set(bool applied, int protection) const {
  const uint64_t site = function_ + offset_;
  auto* const word = reinterpret_cast<uint64_t*>(site - site % sizeof site);
  return WhileWritable(site, jump_.size(), protection, [&] {
    uint64_t value = *word;
    memcpy(reinterpret_cast<char*>(&value) + site % sizeof site,
           applied ? jump_.data() : &head_[offset_], jump_.size());
    // Its partner is the processor's fetch, which takes an aligned word whole.
    __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
    __builtin___clear_cache(reinterpret_cast<char*>(word), reinterpret_cast<char*>(word + 1));
  });
}

}  // namespace tailfin::agent
