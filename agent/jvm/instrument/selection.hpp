// Which Java methods get probes, and which parts of the patterns have found any.
#pragma once

#include <atomic>
#include <deque>
#include <string>
#include <vector>

#include "common/settings/probed_methods.hpp"

namespace tailfin::jvm {

class Selection {
 public:
  enum class Found : uint8_t { kNothing, kAbstractMethods, kCode };
  enum class Probe : uint8_t { kCounter, kTimer, kTimerWithValues };

  // One inclusion of a pattern.
  struct Glob {
    std::string text;
    std::atomic<Found> found{Found::kNothing};  // Only ever rises; guards no data.
  };

  Selection() = default;
  // The patterns have only dots. `timed` are those among them that need a call's end too.
  explicit Selection(std::vector<std::string> patterns, std::vector<std::string> timed = {},
                     bool with_values = false);

  bool empty() const { return patterns_.empty(); }
  const std::deque<Glob>& globs() const { return globs_; }

  bool MayHave(std::string_view class_name) const {
    return settings::MayProbeClass(patterns_, class_name);
  }
  // Also notes the globs that fit.
  bool Has(std::string_view class_name, std::string_view method_name, uint32_t modifiers);
  // Of a method that it has.
  Probe ProbeOf(std::string_view class_name, std::string_view method_name) const;
  bool IsSameAs(const Selection& other) const {
    return patterns_ == other.patterns_ && timed_ == other.timed_ &&
           with_values_ == other.with_values_;
  }

 private:
  std::vector<std::string> patterns_;
  std::vector<std::string> timed_;
  bool with_values_ = false;
  std::deque<Glob> globs_;
};

}  // namespace tailfin::jvm
