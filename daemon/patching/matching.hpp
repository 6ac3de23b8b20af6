// Matching the items of a pattern against functions, and guessing what a mistyped one meant.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "daemon/patching/function_index.hpp"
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
  // "a, b or c", nearest first; empty if nothing came near.
  std::string List() const;

 private:
  std::string wanted_;
  std::set<std::pair<size_t, std::string>> nearest_;
};

}  // namespace tailfin::patching
