#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/analysis/call_tree.hpp"

namespace tailfin::analysis {

// A pattern for methods and event types: a comma-separated list with `*` and a leading `!`.
// A name may go without its package, namespace, outer class and what it has in brackets, and `.`,
// `::` and `/` are the same. The empty pattern matches everything.
class NamePattern {
 public:
  explicit NamePattern(std::string_view text = {});

  bool Matches(std::string_view name, std::string_view library = {}) const;
  bool empty() const { return globs_.empty(); }

  // By node: whether its stack holds an included method and no excluded one.
  std::vector<bool> MatchStacks(const CallTree& tree) const;

 private:
  struct Glob {
    std::string library;  // Empty for any.
    std::string name;
    bool excludes = false;
  };
  enum Fit : uint8_t { kIncluded = 1, kExcluded = 2 };

  uint8_t FitOf(std::string_view name, std::string_view library) const;

  std::vector<Glob> globs_;
  uint8_t fit_of_all_ = kIncluded;  // Everything is included until something is named.
};

}  // namespace tailfin::analysis
