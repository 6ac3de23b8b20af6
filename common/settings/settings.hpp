// A process's settings. One table serves the command line, TAILFIN_SETTINGS and -agentpath
// options, so `--cpu 5ms --events a,b` and `cpu=5ms,events=a,b` mean the same everywhere.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/settings/counters.hpp"
#include "common/settings/labels.hpp"
#include "common/settings/limits.hpp"
#include "common/settings/triggers.hpp"
#include "common/settings/units.hpp"

namespace tailfin::settings {

inline constexpr int64_t kAutoWallInterval = 50'000'000;

// An interval of 0 is off.
struct Settings {
  int64_t cpu_interval = 10'000'000;
  int64_t wall_interval = kAutoWallInterval;
  // False for `auto`: the daemon then looks less often wherever that keeps it cheap.
  bool is_wall_asked_for = false;
  const Counter* counter = nullptr;
  int64_t counter_period = 0;
  int64_t alloc_interval = 0;  // Bytes.
  bool leaks = false;
  // For `--leaks auto`: a JVM's objects are watched only while its heap keeps growing.
  bool leaks_when_growing = true;
  bool holders = false;
  bool exceptions = false;
  std::optional<int64_t> lock_threshold;
  std::string jdk_events;  // "default", "profile" or a path; empty is off.
  // An empty pattern is off.
  std::string trace;
  bool values = false;
  bool callers = false;
  int64_t over = 0;
  std::string profile;  // A pattern, or kHotProfile.
  int64_t every = 1;
  std::string threads;
  std::string within;
  std::vector<Trigger> triggers;
  std::string events = "*";
  // False for `auto`: all events, except where recording them would cost a JVM compiled code.
  bool are_events_asked_for = false;
  int64_t buffer_size = 16 << 20;
  bool wait_when_full = false;
  Labels labels;
  bool arguments = false;
  std::string home;
  std::string skip;  // The programs that `run` leaves alone.
  // How many seccomp filters the tool that started the agent has found harmless for the agent's
  // system calls, and how many for perf_event_open as well; -1 if it has not looked.
  int64_t checked_filters = -1;
  int64_t checked_perf_filters = -1;
};

inline constexpr std::string_view kHotProfile = "hot";
inline constexpr std::string_view kAuto = "auto";
inline constexpr int64_t kMaxEvery = 1'000'000;

// Of all settings together, so that they fit in a message beside the notices.
inline constexpr size_t kMaxOptionsSize = 8000;
// The JVM takes no more than this in an attach request.
inline constexpr size_t kMaxAttachOptionsSize = 1000;

namespace detail {

inline std::string OrOff(std::string_view hint) {
  std::string text(hint);
  text += ", or off";
  return text;
}

inline std::string SetInterval(std::string_view text, int64_t shortest, std::string_view too_short,
                               int64_t& interval) {
  const std::string word = Lowercase(Trim(text));
  const auto parsed = word == "off" ? 0 : ParseDuration(word);
  if (!parsed) return OrOff(kDurationHint);
  if (*parsed != 0 && *parsed < shortest) return std::string(too_short);
  interval = *parsed;
  return "";
}

inline std::string FormatInterval(int64_t interval) {
  if (interval == 0) return "off";
  if (interval % 1'000'000 == 0) return std::to_string(interval / 1'000'000) + "ms";
  return std::to_string(interval / 1000) + "us";
}

inline std::string SetCounter(std::string_view text, Settings& settings) {
  std::string word = Lowercase(Trim(text));
  std::replace(word.begin(), word.end(), '_', '-');
  const auto [name, period_text] = SplitAt(':', word);
  settings.counter = nullptr;
  std::string hint = "give NAME or NAME:PERIOD, where NAME is ";
  for (const Counter& counter : kCounters) {
    if (counter.name == name) settings.counter = &counter;
    hint.append(counter.name).append(", ");
  }
  if (settings.counter == nullptr) return word == "off" ? "" : hint + "or off";
  const auto period =
      period_text.empty() ? settings.counter->default_period : ParseSize(period_text);
  const int64_t shortest = settings.counter->type == PERF_TYPE_HARDWARE ? 10'000 : 1;
  if (period < shortest) return "give a period of at least " + std::to_string(shortest);
  settings.counter_period = *period;
  return "";
}

inline std::optional<bool> ParseFlag(std::string_view text) {
  const std::string word = Lowercase(Trim(text));
  if (word == "on" || word == "true" || word == "yes" || word == "1") return true;
  if (word == "off" || word == "false" || word == "no" || word == "0") return false;
  return std::nullopt;
}

template <bool Settings::*kFlag>
std::string SetFlag(std::string_view text, Settings& settings) {
  settings.*kFlag = ParseFlag(text).value_or(false);
  return ParseFlag(text) ? "" : "give on or off, or no value";
}

template <bool Settings::*kFlag>
std::string GetFlag(const Settings& settings) {
  return settings.*kFlag ? "on" : "off";
}

template <std::string Settings::*kPattern>
std::string SetPattern(std::string_view text, Settings& settings) {
  settings.*kPattern = Lowercase(Trim(text)) == "off" ? "" : Trim(text);
  return "";
}

template <std::string Settings::*kPattern>
std::string SetMethods(std::string_view text, Settings& settings) {
  SetPattern<kPattern>(text, settings);
  return CheckMethods(text);
}

template <std::string Settings::*kPattern>
std::string GetPattern(const Settings& settings) {
  return (settings.*kPattern).empty() ? "off" : settings.*kPattern;
}

template <int64_t Settings::*kCount>
std::string SetCount(std::string_view text, Settings& settings) {
  settings.*kCount = ParseCount(text).value_or(-1);
  return "";
}

template <int64_t Settings::*kCount>
std::string GetCount(const Settings& settings) {
  return std::to_string(settings.*kCount);
}

inline std::string SetAlloc(std::string_view text, Settings& settings) {
  const auto size = Lowercase(Trim(text)) == "off" ? 0 : ParseSize(text);
  if (!size) return OrOff(kSizeHint);
  if (*size != 0 && (*size < 1024 || *size > 1 << 30)) return "give a size from 1k to 1G";
  settings.alloc_interval = *size;
  return "";
}

inline std::string SetWall(std::string_view text, Settings& settings) {
  settings.is_wall_asked_for = Lowercase(Trim(text)) != kAuto;
  settings.wall_interval = kAutoWallInterval;
  return settings.is_wall_asked_for
             ? SetInterval(text, 1'000'000, "the shortest interval is 1ms", settings.wall_interval)
             : "";
}

inline std::string SetLeaks(std::string_view text, Settings& settings) {
  settings.leaks_when_growing = Lowercase(Trim(text)) == kAuto;
  settings.leaks = ParseFlag(text).value_or(false);
  return settings.leaks_when_growing || ParseFlag(text) ? "" : "give on, off or auto, or no value";
}

inline std::string SetLock(std::string_view text, Settings& settings) {
  const std::string word = Lowercase(Trim(text));
  settings.lock_threshold = ParseDuration(word);
  return settings.lock_threshold || word == "off" ? "" : OrOff(kDurationHint);
}

inline std::string SetJdkEvents(std::string_view text, Settings& settings) {
  const std::string word = Lowercase(Trim(text));
  if (const auto is_on = ParseFlag(word)) {
    settings.jdk_events = *is_on ? "default" : "";
  } else if (word == "default" || word == "profile") {
    settings.jdk_events = word;
  } else if (word.ends_with(".jfc")) {
    settings.jdk_events = Trim(text);
  } else {
    return "give default, profile, a .jfc file, or off";
  }
  return "";
}

inline std::string SetProfile(std::string_view text, Settings& settings) {
  const bool is_hot = Lowercase(Trim(text)) == kHotProfile;
  return SetMethods<&Settings::profile>(is_hot ? kHotProfile : text, settings);
}

inline std::string SetEvents(std::string_view text, Settings& settings) {
  settings.are_events_asked_for = Lowercase(Trim(text)) != kAuto;
  settings.events = settings.are_events_asked_for ? text : "*";
  return Trim(text).empty() ? "give '*' for all events, '!*' for none, or auto" : "";
}

inline std::string SetEvery(std::string_view text, Settings& settings) {
  const auto every = Lowercase(Trim(text)) == "off" ? 1 : ParseCount(text);
  if (!every || *every < 1 || *every > kMaxEvery) return "give a whole number from 1 to 1000000";
  settings.every = *every;
  return "";
}

// It takes the place of one with the same condition.
inline std::string AddTrigger(std::string_view text, Settings& settings) {
  if (Trim(text).empty() || Lowercase(Trim(text)) == "off") {
    settings.triggers.clear();
    return "";
  }
  Trigger trigger;
  if (std::string hint = ParseTrigger(text, trigger); !hint.empty()) return hint;
  std::erase_if(settings.triggers,
                [&](const Trigger& old) { return old.HasSameCondition(trigger); });
  if (trigger.actions == 0) return "";
  if (settings.triggers.size() == kMaxTriggers) return "a process takes 16 triggers; remove one";
  settings.triggers.push_back(std::move(trigger));
  return "";
}

}  // namespace detail

struct Setting {
  std::string_view name;
  // Empty for a flag, and in brackets if it may be left out; both take on and off.
  std::string_view value_name;
  std::string_view help;  // Empty for one that only the tools pass.
  // Gives what to type instead, or nothing if all is well.
  std::string (*set)(std::string_view text, Settings& settings);
  std::string (*get)(const Settings& settings);

  bool needs_value() const { return !value_name.empty() && !value_name.starts_with('['); }
};

inline constexpr std::array<Setting, 27> kSettings{{
    {"cpu", "INTERVAL", "Sample each thread after this much CPU time, or off (default 10ms)",
     [](std::string_view text, Settings& settings) {
       return detail::SetInterval(text, 100'000, "the shortest interval is 100us",
                                  settings.cpu_interval);
     },
     [](const Settings& settings) { return detail::FormatInterval(settings.cpu_interval); }},
    {"wall", "INTERVAL",
     "Look at waiting threads this often, or off (default auto: 50ms, or as often as is cheap)",
     detail::SetWall,
     [](const Settings& settings) {
       return settings.is_wall_asked_for ? detail::FormatInterval(settings.wall_interval)
                                         : std::string(kAuto);
     }},
    {"alloc", "SIZE", "Sample one allocation in about this many bytes, or off (the default)",
     detail::SetAlloc,
     [](const Settings& settings) {
       return settings.alloc_interval == 0 ? "off" : std::to_string(settings.alloc_interval);
     }},
    {"leaks", "",
     "Report the sampled allocations that stay alive (default auto: once a Java heap keeps "
     "growing)",
     detail::SetLeaks,
     [](const Settings& settings) {
       return settings.leaks_when_growing ? std::string(kAuto)
                                          : detail::GetFlag<&Settings::leaks>(settings);
     }},
    {"holders", "", "When the Java heap runs out, pause the JVM and find what holds the objects",
     detail::SetFlag<&Settings::holders>, detail::GetFlag<&Settings::holders>},
    {"exceptions", "", "Sample Java exceptions, with their classes and stacks",
     detail::SetFlag<&Settings::exceptions>, detail::GetFlag<&Settings::exceptions>},
    {"lock", "DURATION", "Record waits for a lock that take this long, or off (the default)",
     detail::SetLock,
     [](const Settings& settings) {
       return settings.lock_threshold ? FormatDuration(*settings.lock_threshold) : "off";
     }},
    {"jdk-events", "[default|profile|FILE.jfc]", "Take in the JVM's own JFR events too, or off",
     detail::SetJdkEvents, detail::GetPattern<&Settings::jdk_events>},
    {"counter", "NAME[:PERIOD]", "Sample on a counter such as page-faults or cycles, or off",
     detail::SetCounter,
     [](const Settings& settings) -> std::string {
       if (settings.counter == nullptr) return "off";
       return std::string(settings.counter->name) + ':' + std::to_string(settings.counter_period);
     }},
    {"trace", "PATTERN", "Record each call of these methods, as in 'com.acme.Svc.*', or off",
     detail::SetMethods<&Settings::trace>, detail::GetPattern<&Settings::trace>},
    {"values", "", "With the receiver, arguments and result of each traced call",
     detail::SetFlag<&Settings::values>, detail::GetFlag<&Settings::values>},
    {"callers", "", "With the stack of each traced call", detail::SetFlag<&Settings::callers>,
     detail::GetFlag<&Settings::callers>},
    {"over", "DURATION", "Only traced calls that take this long, or off (the default)",
     [](std::string_view text, Settings& settings) {
       return detail::SetInterval(text, 0, "", settings.over);
     },
     [](const Settings& settings) {
       return settings.over == 0 ? "off" : FormatDuration(settings.over);
     }},
    {"profile", "PATTERN|hot",
     "Count the calls, loops, branches and types of these Java methods, or off", detail::SetProfile,
     detail::GetPattern<&Settings::profile>},
    {"every", "N", "Profile one execution in N, and scale the counts (default 1, which is exact)",
     detail::SetEvery, [](const Settings& settings) { return std::to_string(settings.every); }},
    {"threads", "PATTERN", "Record only the threads with these names, or off",
     detail::SetPattern<&Settings::threads>, detail::GetPattern<&Settings::threads>},
    {"within", "PATTERN", "Record a thread only while it is inside these methods, or off",
     detail::SetMethods<&Settings::within>, detail::GetPattern<&Settings::within>},
    {"trigger", "'CONDITION...'",
     "Add a trigger, in the words of `tailfin trigger`; off removes all", detail::AddTrigger,
     [](const Settings&) { return std::string("off"); }},
    {"events", "PATTERN",
     "Which application events are on, as in 'app.*,!app.Tick' (default auto: all that are free)",
     detail::SetEvents,
     [](const Settings& settings) {
       return settings.are_events_asked_for ? settings.events : std::string(kAuto);
     }},
    {"buffer", "SIZE", "Shared memory for events, fixed once recording begins (default 16M)",
     [](std::string_view text, Settings& settings) -> std::string {
       const auto size = ParseSize(text);
       if (!size) return std::string(kSizeHint);
       if (*size < int64_t{kMinBufferSize} || *size > int64_t{kMaxBufferSize}) {
         return "give a size from 256k to 2G";
       }
       settings.buffer_size = *size / kBufferSizeStep * kBufferSizeStep;
       return "";
     },
     [](const Settings& settings) { return std::to_string(settings.buffer_size >> 10) + 'k'; }},
    {"on-full", "drop|wait",
     "When the buffer is full: count a loss (the default), or wait up to 1s",
     [](std::string_view text, Settings& settings) {
       const std::string word = Lowercase(Trim(text));
       settings.wait_when_full = word == "wait";
       return std::string(word == "wait" || word == "drop" ? "" : "give drop or wait");
     },
     [](const Settings& settings) {
       return std::string(settings.wait_when_full ? "wait" : "drop");
     }},
    {"label", "KEY=VALUE", "Say what the process belongs to, as in service=shop; KEY= removes one",
     [](std::string_view text, Settings& settings) { return SetLabel(text, settings.labels); },
     [](const Settings&) { return std::string("off"); }},
    {"arguments", "", "Record the command line and the process's title, which may hold secrets",
     detail::SetFlag<&Settings::arguments>, detail::GetFlag<&Settings::arguments>},
    {"home", "FOLDER", "",
     [](std::string_view text, Settings& settings) {
       settings.home = text;
       return std::string();
     },
     [](const Settings& settings) { return settings.home; }},
    {"skip", "PATTERN", "", detail::SetPattern<&Settings::skip>,
     detail::GetPattern<&Settings::skip>},
    {"checked-filters", "N", "", detail::SetCount<&Settings::checked_filters>,
     detail::GetCount<&Settings::checked_filters>},
    {"checked-perf-filters", "N", "", detail::SetCount<&Settings::checked_perf_filters>,
     detail::GetCount<&Settings::checked_perf_filters>},
}};

inline const Setting* FindSetting(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));
  std::string spelling = Lowercase(name);
  std::replace(spelling.begin(), spelling.end(), '_', '-');
  for (const Setting& setting : kSettings) {
    if (setting.name == spelling) return &setting;
  }
  return nullptr;
}

// "--name value ", quoted as a shell would need it.
inline std::string FormatOption(std::string_view name, std::string_view value) {
  std::string text = "--" + std::string(name) + ' ';
  if (!value.empty() && value.find_first_of(" \t\r\n'\",=*!<>$") == std::string_view::npos) {
    return text.append(value) + ' ';
  }
  text += '\'';
  for (const char c : value) text += c == '\'' ? std::string("'\"'\"'") : std::string(1, c);
  return text + "' ";
}

inline std::string FormatLabels(const Labels& labels) {
  std::string text;
  for (const auto& [key, value] : labels) text += FormatOption("label", FormatLabel(key, value));
  return text;
}

// Every setting that people choose.
inline std::string FormatSettings(const Settings& settings) {
  std::string text;
  for (const Setting& setting : kSettings) {
    if (!setting.help.empty()) text += FormatOption(setting.name, setting.get(settings));
  }
  for (const Trigger& trigger : settings.triggers) {
    text += FormatOption("trigger", FormatTrigger(trigger));
  }
  return std::string(Trim(text + FormatLabels(settings.labels)));
}

// The options that turn one set of settings into another.
inline std::string FormatChange(const Settings& from, const Settings& to) {
  std::string text;
  for (const Setting& setting : kSettings) {
    if (setting.help.empty() || setting.get(from) == setting.get(to)) continue;
    text += FormatOption(setting.name, setting.get(to));
  }
  const auto triggers_of = [](const Settings& settings) {
    std::string options;
    for (const Trigger& trigger : settings.triggers)
      options += FormatOption("trigger", FormatTrigger(trigger));
    return options;
  };
  if (triggers_of(from) != triggers_of(to))
    text += (from.triggers.empty() ? "" : FormatOption("trigger", "off")) + triggers_of(to);
  for (const auto& [key, value] : from.labels) {
    if (FindLabel(to.labels, key).empty()) text += FormatOption("label", key + '=');
  }
  return from.labels == to.labels ? text : text + FormatLabels(to.labels);
}

// Splits at spaces and `=` outside quotes, and at a comma that is followed by `name=` or a
// flag. The value of a label keeps its `=`.
inline std::vector<std::string> SplitOptions(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const auto starts_option = [&] {
      const size_t stop = text.find_first_of("=,'\"", at + 1);
      const Setting* const named = FindSetting(Trim(text.substr(at + 1, stop - at - 1)));
      if (named != nullptr && !named->needs_value()) return true;
      return stop != std::string_view::npos && text[stop] == '=' &&
             Trim(text.substr(at + 1, stop - at - 1)).find(' ') == std::string_view::npos;
    };
    const bool is_in_label = c == '=' && in_word && words.size() >= 2 &&
                             FindSetting(words[words.size() - 2]) == FindSetting("label");
    if (quote == 0 && (kSpaces.find(c) != std::string_view::npos || (c == '=' && !is_in_label) ||
                       (c == ',' && starts_option()))) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == quote || (quote == 0 && (c == '\'' || c == '"'))) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  return words;
}

// Changes the settings that `options` names. Gives what is wrong, and then changes nothing.
inline std::string ApplyOptions(std::string_view options, Settings& settings) {
  constexpr const char* kTooLong = "the settings exceed 8000 bytes; shorten them";
  if (options.size() > kMaxOptionsSize) return kTooLong;
  if (options.starts_with("\xEF\xBB\xBF")) options.remove_prefix(3);
  Settings changed = settings;
  std::vector<std::string> words = SplitOptions(options);
  for (size_t at = 0; at < words.size(); at += 2) {
    const Setting* setting = FindSetting(words[at]);
    if (setting == nullptr) {
      return "'" + words[at] + "' is not a setting; `tailfin set --help` lists them";
    }
    const std::string name = "--" + std::string(setting->name);
    const auto ends_option = [&](size_t next) {
      return next == words.size() || FindSetting(words[next]) != nullptr;
    };
    // The value in `jdk-events=profile` is also the name of a setting, but no value follows it.
    if (!setting->needs_value() && ends_option(at + 1) &&
        !(at + 1 < words.size() && Lowercase(words[at + 1]) == "profile" && ends_option(at + 2))) {
      words.insert(words.begin() + static_cast<ptrdiff_t>(at) + 1, "on");
    }
    if (at + 1 == words.size()) return name + " needs a value: " + std::string(setting->value_name);
    if (std::string hint = setting->set(words[at + 1], changed); !hint.empty()) {
      return hint.insert(0, name + " '" + words[at + 1] + "': ");
    }
  }
  if (FormatSettings(changed).size() > kMaxOptionsSize) return kTooLong;
  settings = std::move(changed);
  return "";
}

}  // namespace tailfin::settings
