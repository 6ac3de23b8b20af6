// Matching the items of a pattern against functions, and guessing what a mistyped one meant.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "daemon/features/patching/function_index.hpp"
#include "format/wire/patch_plan.hpp"

namespace tailfin::patching {

// "libx.so" for libx.so.1.2; a pattern may give either.
std::string_view WithoutVersion(std::string_view file_name);

// A wildcard looks into libc only if it names it, so that '*' means the program and not its
// runtime.
bool LooksInto(const wire::FunctionGlob& glob, std::string_view file_name);
// The spelling of the function's name that fits; empty if none does.
std::string_view MatchedName(const wire::FunctionGlob& glob, const NamedFunction& function);

class NearNames {
 public:
  explicit NearNames(std::string_view wanted);

  void Consider(std::string_view name);
  // "a, b or c", nearest first; empty if nothing came near. If all that the item lacks is its outer
  // scopes, these are the item with them.
  std::string List() const;

 private:
  using Ranking = std::set<std::pair<size_t, std::string>>;

  static void Rank(Ranking& ranking, size_t distance, std::string_view name);
  void ConsiderScopes(std::string_view name);

  std::string glob_;
  std::string wanted_;
  Ranking nearest_;
  Ranking qualified_;
};

}  // namespace tailfin::patching
