#include "common/retention/retention.hpp"

#include <fmt/core.h>

#include "common/settings/units.hpp"

namespace tailfin {
namespace {

using control::Retention;

struct Flag {
  const char* name;
  bool is_duration;
  const char* least;
  const char* help;
  bool (Retention::*has)() const;
  int64_t (Retention::*get)() const;
  void (Retention::*set)(int64_t);
};

constexpr Flag kFlags[] = {
    {"--budget", false, "256k", "Disk space for all processes together (default 1G)",
     &Retention::has_budget, &Retention::budget, &Retention::set_budget},
    {"--keep", true, "1s", "How long events are kept (default 24h)", &Retention::has_keep,
     &Retention::keep, &Retention::set_keep},
    {"--min-free", false, "0",
     "Disk space to leave to others (default 100M, or 5% of a smaller file system)",
     &Retention::has_min_free, &Retention::min_free, &Retention::set_min_free},
    {"--rotate", true, "10ms", "Begin a new chunk after this long (default 30s)",
     &Retention::has_rotate, &Retention::rotate, &Retention::set_rotate},
    {"--chunk-size", false, "4k", "Begin a new chunk at this size (default 16M)",
     &Retention::has_chunk_size, &Retention::chunk_size, &Retention::set_chunk_size},
};

const Flag* Find(const std::string& name) {
  const Flag* const flag = std::ranges::find(
      kFlags, "--" + name, [](const Flag& each) { return std::string(each.name); });
  return flag == std::end(kFlags) ? nullptr : flag;
}

std::string Set(const Flag& flag, const std::string& text, Retention& retention) {
  const auto parse = flag.is_duration ? settings::ParseDuration : settings::ParseSize;
  const auto value = parse(text);
  if (!value) return std::string(flag.is_duration ? settings::kDurationHint : settings::kSizeHint);
  if (value < parse(flag.least)) return fmt::format("give at least {}", flag.least);
  (retention.*flag.set)(*value);
  return "";
}

}  // namespace

void DeclareRetention(Options& options, Retention& retention) {
  for (const Flag& flag : kFlags) {
    options.Add({flag.name, flag.is_duration ? "DURATION" : "SIZE", flag.help},
                [&](const std::string& text) {
                  if (const std::string hint = Set(flag, text, retention); !hint.empty())
                    throw Error(hint);
                });
  }
}

std::string SetRetention(const std::string& name, const std::string& text, Retention& retention) {
  const Flag* const flag = Find(name);
  return flag != nullptr ? Set(*flag, text, retention)
                         : "the daemon has no such setting; `tailfind --help` lists them";
}

bool HasRetention(const std::string& name, const Retention& retention) {
  const Flag* const flag = Find(name);
  return flag != nullptr && (retention.*flag->has)();
}

std::vector<std::string> RetentionFlags(const Retention& retention) {
  std::vector<std::string> words;
  for (const Flag& flag : kFlags) {
    if (!(retention.*flag.has)()) continue;
    words.push_back(
        fmt::format("{}={}{}", flag.name, (retention.*flag.get)(), flag.is_duration ? "ns" : ""));
  }
  return words;
}

}  // namespace tailfin
