#include "agent/jvm/instrument/selection.hpp"

#include <classfile_constants.h>

namespace tailfin::jvm {

Selection::Selection(std::vector<std::string> patterns, std::vector<std::string> timed,
                     bool with_values)
    : patterns_(std::move(patterns)), timed_(std::move(timed)), with_values_(with_values) {
  for (const std::string& pattern : patterns_) {
    for (std::string_view rest = pattern; !rest.empty(); rest = SplitAt(',', rest).second) {
      const std::string_view glob = Trim(SplitAt(',', rest).first);
      // A colon follows the name of a native module.
      if (glob.empty() || glob.starts_with('!') || glob.find(':') != glob.npos) continue;
      globs_.emplace_back().text = glob;
    }
  }
}

bool Selection::Has(std::string_view class_name, std::string_view method_name, uint32_t modifiers) {
  // A bridge only passes a call on to a method of the same name, which would count it twice.
  if ((modifiers & JVM_ACC_BRIDGE) != 0) return false;
  const settings::MethodName name{settings::Language::kJava, class_name, method_name};
  if (!settings::IsProbed(patterns_, name)) return false;
  const bool is_abstract = (modifiers & JVM_ACC_ABSTRACT) != 0;
  for (Glob& glob : globs_) {
    Found before = glob.found;
    if (before == Found::kCode || !settings::Spellings(name).Fit(glob.text)) continue;
    if (is_abstract) {
      glob.found.compare_exchange_strong(before, Found::kAbstractMethods);
    } else {
      glob.found = Found::kCode;
    }
  }
  return !is_abstract;
}

Selection::Probe Selection::ProbeOf(std::string_view class_name,
                                    std::string_view method_name) const {
  if (!settings::IsProbed(timed_, {settings::Language::kJava, class_name, method_name})) {
    return Probe::kCounter;
  }
  return with_values_ ? Probe::kTimerWithValues : Probe::kTimer;
}

}  // namespace tailfin::jvm
