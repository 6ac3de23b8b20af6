// Which methods the settings want probed.
//
// A Java method com.acme.Svc.handle answers to that name and to Svc.handle, and all methods of its
// class to com.acme.Svc and Svc; `::`, `#` and `/` stand for dots. A native function answers to its
// name and to MODULE:NAME, where the module is the last part of its file's path.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/settings/pattern.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::settings {

enum class Language : uint8_t { kJava, kNative };

struct MethodName {
  Language language;
  std::string_view holder;  // The class, with dots or slashes; or the path of the module.
  std::string_view name;    // A native one is demangled, and has no parameters.
};

inline std::string NormalizeJava(std::string_view spelling) {
  std::string text(spelling);
  for (size_t at = 0; (at = text.find("::", at)) != std::string::npos;) text.erase(at, 1)[at] = '.';
  std::ranges::replace_if(
      text, [](char letter) { return letter == '/' || letter == '#'; }, '.');
  return text;
}

// The names that a method answers to.
class Spellings {
 public:
  explicit Spellings(const MethodName& method) : language_(method.language) {
    if (language_ == Language::kJava) {
      const std::string holder = NormalizeJava(method.holder);
      const std::string simple = holder.substr(holder.rfind('.') + 1);
      const std::string member = '.' + std::string(method.name);
      names_ = {holder + member, simple + member, holder, simple};
    } else {
      const std::string module(method.holder.substr(method.holder.rfind('/') + 1));
      const std::string member = ':' + std::string(method.name);
      const size_t version = module.find(".so.");
      names_ = {std::string(method.name), module + member,
                module.substr(0, version == std::string::npos ? version : version + 3) + member};
    }
  }

  // An empty pattern fits nothing.
  bool Fit(std::string_view pattern) const {
    if (pattern.empty()) return false;
    if (language_ == Language::kJava) return Fit(NormalizeJava(pattern), names_);
    return Fit(pattern, std::span(names_).first(3));
  }

 private:
  bool Fit(std::string_view pattern, std::span<const std::string> names) const {
    return MatchesPatternBy(pattern, [&](std::string_view glob) {
      // Without a module of its own, a glob such as "redis*" must not reach into the module's name.
      const bool is_bare = language_ == Language::kNative && !NamesModule(glob);
      return std::ranges::any_of(is_bare ? names.first(1) : names,
                                 [&](const std::string& name) { return MatchesGlob(glob, name); });
    });
  }
  static bool NamesModule(std::string_view glob) {
    const size_t colon = glob.find(':');
    return colon != std::string_view::npos && !glob.substr(colon).starts_with("::");
  }

  Language language_;
  std::array<std::string, 4> names_;
};

// The patterns of --trace and --within, and those that triggers need. A method is probed if it fits
// any one of them. Those for Java have only dots.
inline std::vector<std::string> ProbePatterns(const Settings& settings, Language language) {
  std::vector<std::string> patterns;
  const auto add = [&](const std::string& typed) {
    std::string pattern = language == Language::kJava ? NormalizeJava(typed) : typed;
    if (!pattern.empty() && std::ranges::count(patterns, pattern) == 0) {
      patterns.push_back(std::move(pattern));
    }
  };
  add(settings.trace);
  add(settings.within);
  for (const Trigger& trigger : settings.triggers) {
    if (trigger.WatchesMethods()) add(trigger.subject);
  }
  return patterns;
}

inline bool IsProbed(std::span<const std::string> patterns, const MethodName& method) {
  const Spellings spellings(method);
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return spellings.Fit(pattern); });
}

// A quick test before a class file is parsed: false if none of its methods can be probed.
inline bool MayProbeClass(std::span<const std::string> patterns, std::string_view class_name) {
  const std::string holder = NormalizeJava(class_name) + '.';
  const std::string simple = holder.substr(holder.rfind('.', holder.size() - 2) + 1);
  const auto may_fit = [&](std::string_view glob) {
    const size_t star = glob.find('*');
    return std::ranges::any_of(std::array{&holder, &simple}, [&](const std::string* name) {
      const bool is_member =
          glob.starts_with(*name) && glob.find('.', name->size()) == std::string_view::npos;
      return is_member ||
             (star == std::string_view::npos ? std::string(glob) + '.' == *name
                                             : name->starts_with(glob.substr(0, star)));
    });
  };
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    bool has_inclusion = false;
    for (; !pattern.empty(); pattern = SplitAt(',', pattern).second) {
      const std::string_view glob = Trim(SplitAt(',', pattern).first);
      if (glob.empty() || glob.starts_with('!')) continue;
      if (may_fit(glob)) return true;
      has_inclusion = true;
    }
    return !has_inclusion;
  });
}

}  // namespace tailfin::settings
