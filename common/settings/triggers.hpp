// A trigger: a condition, and what to do when it holds. It travels as the words that `tailfin
// trigger` takes, as in "Svc.handle > 50ms --before 10s --do snapshot,threads".
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/settings/limits.hpp"
#include "common/settings/units.hpp"

namespace tailfin::settings {

enum class Condition : uint8_t {
  kSlow,
  kThrows,
  kEnters,
  kReturns,
  kCalls,
  kCallsPerSecond,
  kEvent,
  // A JVM's agent sees these three.
  kHeap,
  kHeapShare,
  kGc,
  // The daemon sees the rest, for as long as the process lives.
  kCpu,
  kRss,
  kDeadlock,
};

enum Action : uint32_t {
  kTakeSnapshot = 1,
  kTakeStack = 2,
  kListThreads = 4,
  kListHeap = 8,
  kSuspendThread = 16,
  kResumeThread = 32,
  kFindHolders = 64,
};
// By bit.
inline constexpr std::array<std::string_view, 7> kActionNames{
    "snapshot", "stack", "threads", "heap", "suspend", "resume", "holders"};

struct Trigger {
  std::string text;  // The condition as it was typed.
  Condition condition = Condition::kSlow;
  std::string subject;    // A pattern of methods or events.
  int64_t threshold = 0;  // Nanoseconds, calls, percent or bytes.
  int64_t before = 30'000'000'000;
  int64_t after = 5'000'000'000;
  int64_t cooldown = -1;  // -1 until it is given or the actions are known.
  int64_t skip = 0;
  int64_t limit = 0;                 // 0 is none.
  uint32_t actions = kTakeSnapshot;  // None asks for its removal.

  bool WatchesMethods() const { return condition <= Condition::kCallsPerSecond; }
  bool WatchesCollector() const {
    return condition >= Condition::kHeap && condition <= Condition::kGc;
  }
  bool CountsCalls() const {
    return condition == Condition::kCalls || condition == Condition::kCallsPerSecond;
  }
  // Such a trigger may fire millions of times, so it leaves no event.
  bool OnlySwitches() const { return (actions & ~(kSuspendThread | kResumeThread)) == 0; }
  bool HasSameCondition(const Trigger& other) const {
    return condition == other.condition && subject == other.subject && threshold == other.threshold;
  }
};

namespace detail {

inline constexpr std::string_view kConditionHint =
    "give 'METHOD > 50ms', 'METHOD throws', 'METHOD enters', 'METHOD returns', "
    "'calls(METHOD) > 10000', 'event NAME', 'cpu > 80%', 'rss > 2G', 'heap > 90%', "
    "'gc > 200ms' or 'deadlock'";

inline std::optional<int64_t> ParseCount(std::string_view text) {
  int64_t count = 0;
  text = Trim(text);
  for (const char c : text) {
    if (c == '_') continue;
    if (c < '0' || c > '9' || count > INT64_MAX / 100) return std::nullopt;
    count = count * 10 + (c - '0');
  }
  return text.empty() ? std::nullopt : std::optional(count);
}

// Parameters that were pasted with a name would be split at their commas, and "Svc.put(int, String,
// long)" would trace all of String. A lambda's name has parentheses further in.
inline std::string CheckMethods(std::string_view pattern) {
  for (; !pattern.empty(); pattern = SplitAt(',', pattern).second) {
    const std::string_view item = Trim(SplitAt(',', pattern).first);
    if (std::ranges::count(item, '(') > std::ranges::count(item, ')') ||
        (item.ends_with(')') && !item.ends_with("operator()"))) {
      return "leave out the parameters; a name stands for all its overloads";
    }
  }
  return "";
}

inline bool TakeSuffix(std::string_view& text, std::string_view suffix) {
  if (!Lowercase(text).ends_with(suffix)) return false;
  text = Trim(text.substr(0, text.size() - suffix.size()));
  return true;
}

inline std::string ParseComparison(std::string_view left, std::string_view right,
                                   Trigger& trigger) {
  const std::string name = Lowercase(left);
  std::optional<int64_t> threshold;
  std::string_view hint;
  if (name == "cpu") {
    trigger.condition = Condition::kCpu;
    if (TakeSuffix(right, "%")) threshold = ParseCount(right);
    hint = "give a whole share of one core, as in 'cpu > 80%'";
  } else if (name == "rss") {
    trigger.condition = Condition::kRss;
    threshold = ParseSize(right);
    hint = kSizeHint;
  } else if (name.starts_with("calls(") && name.ends_with(')')) {
    trigger.condition = TakeSuffix(right, "/s") ? Condition::kCallsPerSecond : Condition::kCalls;
    trigger.subject = Trim(left.substr(6, left.size() - 7));
    threshold = ParseCount(right);
    hint = "give a number of calls, as in 10000, or 10000/s for a rate";
  } else if (name == "heap") {
    const bool is_share = TakeSuffix(right, "%");
    trigger.condition = is_share ? Condition::kHeapShare : Condition::kHeap;
    threshold = is_share ? ParseCount(right) : ParseSize(right);
    if (is_share && threshold.value_or(0) >= 100)
      return "give a share below 100%, as in 'heap > 90%'";
    hint = "give a size or a whole share of the largest heap, as in 'heap > 1G' or 'heap > 90%'";
  } else if (name == "gc") {
    trigger.condition = Condition::kGc;
    threshold = ParseDuration(right);
    hint = kDurationHint;
  } else if (const bool is_size = ParseSize(right) && !ParseCount(right);
             is_size && (!ParseDuration(right) || Trim(right).ends_with('M') || name == "memory" ||
                         name == "mem")) {
    return "only rss and heap take a size, as in 'rss > 2G'; for a call that takes minutes, write "
           "5min";
  } else {
    trigger.subject = left;
    threshold = ParseDuration(right);
    // As for "Svc.handle >= 5ms", more is wrong than the unit.
    hint = ParseCount(right) ? kDurationHint : kConditionHint;
  }
  trigger.threshold = threshold.value_or(0);
  return std::string(threshold ? "" : hint);
}

inline std::string ParseCondition(std::string_view text, Trigger& trigger) {
  trigger.text = text;
  const auto ends_in = [&](std::string_view word, Condition condition) {
    if (!TakeSuffix(text, word)) return false;
    trigger.condition = condition;
    trigger.subject = text;
    return true;
  };
  if (ends_in(" throws", Condition::kThrows) || ends_in(" enters", Condition::kEnters) ||
      ends_in(" returns", Condition::kReturns)) {
    return "";
  }
  if (Lowercase(text) == "deadlock") {
    trigger.condition = Condition::kDeadlock;
    return "";
  }
  // The last one, since a name such as Svc.<init> has one too.
  if (const size_t sign = text.rfind('>'); sign != std::string_view::npos) {
    std::string hint = ParseComparison(Trim(text.substr(0, sign)), text.substr(sign + 1), trigger);
    const bool lacks_subject = trigger.WatchesMethods() && trigger.subject.empty();
    return lacks_subject ? std::string(kConditionHint) : hint;
  }
  if (!Lowercase(text).starts_with("event ")) return std::string(kConditionHint);
  trigger.condition = Condition::kEvent;
  trigger.subject = Trim(text.substr(6));
  return "";
}

inline std::string ParseActions(std::string_view text, uint32_t& actions) {
  const std::string words = Lowercase(text);
  actions = 0;
  if (words == "off") return "";
  std::string_view rest = words;
  do {
    const auto [word, more] = SplitAt(',', rest);
    const auto* const found = std::find(kActionNames.begin(), kActionNames.end(), Trim(word));
    if (found == kActionNames.end()) {
      return "give snapshot, stack, threads, heap, holders, suspend or resume, or several with "
             "commas";
    }
    actions |= 1U << (found - kActionNames.begin());
    rest = more;
  } while (!rest.empty());
  const bool contradicts = (actions & kSuspendThread) != 0 && (actions & kResumeThread) != 0;
  return contradicts ? "give suspend or resume, not both" : "";
}

}  // namespace detail

// These give what to type instead, or nothing if all is well.
inline std::string SetTriggerOption(std::string_view name, std::string_view value,
                                    Trigger& trigger) {
  value = Trim(value);
  if (name == "do") return detail::ParseActions(value, trigger.actions);
  if (name == "skip" || name == "limit") {
    const auto count = detail::ParseCount(value);
    if (!count || (name == "limit" && *count == 0)) return "give a whole number, such as 3";
    (name == "skip" ? trigger.skip : trigger.limit) = *count;
    return "";
  }
  int64_t* const duration = name == "before"     ? &trigger.before
                            : name == "after"    ? &trigger.after
                            : name == "cooldown" ? &trigger.cooldown
                                                 : nullptr;
  if (duration == nullptr) return "a trigger takes before, after, cooldown, skip, limit and do";
  const auto parsed = ParseDuration(value);
  *duration = parsed.value_or(*duration);
  return std::string(parsed ? "" : kDurationHint);
}

inline std::string ParseTrigger(std::string_view text, Trigger& trigger) {
  constexpr std::string_view kMark = " --";
  size_t at = text.find(kMark);
  std::string hint = detail::ParseCondition(Trim(text.substr(0, at)), trigger);
  if (hint.empty() && trigger.WatchesMethods()) hint = detail::CheckMethods(trigger.subject);
  while (hint.empty() && at != std::string_view::npos) {
    text.remove_prefix(at + kMark.size());
    at = text.find(kMark);
    const std::string_view option = text.substr(0, at);
    const size_t gap = std::min(option.find_first_of(" ="), option.size());
    const std::string name = Lowercase(option.substr(0, gap));
    hint = SetTriggerOption(name, option.substr(std::min(gap + 1, option.size())), trigger);
    if (!hint.empty()) hint.insert(0, "--" + name + ": ");
  }
  if (trigger.cooldown < 0) trigger.cooldown = trigger.OnlySwitches() ? 0 : 300'000'000'000;
  return hint;
}

inline std::string FormatActions(uint32_t actions) {
  std::string text;
  for (size_t bit = 0; bit < kActionNames.size(); ++bit) {
    if ((actions >> bit & 1) != 0) text.append(text.empty() ? "" : ",").append(kActionNames[bit]);
  }
  return text.empty() ? "off" : text;
}

inline std::string FormatTrigger(const Trigger& trigger) {
  std::string text = trigger.text + " --do " + FormatActions(trigger.actions);
  if ((trigger.actions & kTakeSnapshot) != 0) {
    text += " --before " + FormatDuration(trigger.before);
    text += " --after " + FormatDuration(trigger.after);
  }
  text += " --cooldown " + FormatDuration(trigger.cooldown);
  if (trigger.skip != 0) text += " --skip " + std::to_string(trigger.skip);
  if (trigger.limit != 0) text += " --limit " + std::to_string(trigger.limit);
  return text;
}

}  // namespace tailfin::settings
