#include "daemon/control/configuration.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "common/base/file.hpp"
#include "common/base/toml/settings_table.hpp"
#include "common/process/selector.hpp"
#include "common/retention/retention.hpp"
#include "common/settings/units.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::daemon {
namespace {

namespace fs = std::filesystem;

std::string NameOf(const toml::key& key) {
  std::string name = Lowercase(key.str());
  std::ranges::replace(name, '_', '-');
  return name;
}

control::Rule ReadRule(const toml::table& table) {
  control::Rule rule;
  rule.set_is_from_file(true);
  rule.set_owner(geteuid());
  Selector selector;
  SettingsTable settings;
  for (const auto& [key, value] : table) {
    const std::string name = NameOf(key);
    const auto* const part = std::ranges::find(Selector::kPartNames, name);
    if (name == "outside") {
      const std::optional<bool> is_outside = settings::detail::ParseFlag(TextOf(value, false));
      if (!is_outside) Refuse(key.source(), "outside: give true or false");
      rule.set_agents(*is_outside ? control::Rule::NEVER : control::Rule::WHERE_NEEDED);
    } else if (part == Selector::kPartNames.end() || name == "tree") {
      settings.Add(key, value,
                   ". A rule also takes unit, cgroup, container, name, user and outside, and the "
                   "daemon's own settings go above the first [[record]]");
    } else {
      const std::string text = TextOf(value);
      try {
        selector.Set(static_cast<Selector::Part>(part - Selector::kPartNames.begin()), text);
      } catch (const Error& error) {
        Refuse(key.source(), fmt::format("{} '{}': {}", name, text, error.what()));
      }
    }
  }
  if (selector.empty()) selector.Set(Selector::kName, "*");
  rule.set_selector(selector.Format());
  rule.set_options(settings.options());
  settings::Settings checked;
  if (const std::string error = settings::ApplyOptions(rule.options(), checked); !error.empty())
    Refuse(table.source(), error);
  if (rule.agents() == control::Rule::NEVER && wire::NeedsProbes(checked))
    Refuse(table.source(),
           "a setting of this rule needs the agent; remove it, or `outside = true`");
  return rule;
}

}  // namespace

Configuration::Configuration(const std::string& folder, Flags flags)
    : saved_path_(folder + "/retention"), flags_(std::move(flags)) {
  if (flags_.resumes && !resumed_.ParseFromString(ReadWholeFile(saved_path_).value_or(""))) {
    throw Error(saved_path_ + " is damaged; delete it, and give the limits that you want again");
  }
  Reload();
  Override({});
}

void Configuration::Reload() try {
  control::Retention retention;
  std::string metrics;
  std::vector<control::Rule> rules;
  const toml::table table = flags_.needs_file || fs::exists(file())
                                ? ReadTomlFile(file(), R"(budget = "2G")")
                                : toml::table();
  for (const auto& [key, value] : table) {
    const std::string name = NameOf(key);
    if (name == "record") {
      if (!value.is_array_of_tables()) Refuse(key.source(), "write [[record]] above each rule");
      for (const toml::node& rule : *value.as_array()) rules.push_back(ReadRule(*rule.as_table()));
      continue;
    }
    if (value.is_table() || value.is_array_of_tables())
      Refuse(key.source(), "the daemon's settings have no [sections] but [[record]]");
    const std::string text = TextOf(value, false);
    if (name == "metrics") {
      if (Lowercase(text) == "on") Refuse(key.source(), "metrics: name a file, in quotes");
      const bool is_off = text.empty() || Lowercase(text) == "off";
      metrics = is_off ? "" : fs::path(file()).parent_path() / text;
    } else if (const std::string hint = SetRetention(name, text, retention); !hint.empty()) {
      Refuse(key.source(), fmt::format("{} '{}': {}", name, text, hint));
    } else if (HasRetention(name, flags_.retention)) {
      LogWarning("a flag outranks the settings file", {{"setting", name}});
    }
  }
  from_file_ = std::move(retention);
  metrics_ = std::move(metrics);
  rules_ = std::move(rules);
} catch (const Error& error) {
  throw Error(fmt::format("{}: {}", file(), error.what()), ExitStatus::kUsage);
}

// Saved, so that a daemon that starts on demand does not evict by the default limits.
void Configuration::Override(const control::Retention& retention) {
  flags_.retention.MergeFrom(retention);
  control::Retention told = resumed_;
  told.MergeFrom(flags_.retention);
  try {
    ReplaceFile(saved_path_, told.SerializeAsString());
  } catch (const Error& error) {
    LogWarning("the limits are not saved", {{"cause", error.what()}});
  }
}

Limits Configuration::limits() const {
  control::Retention retention = resumed_;
  retention.MergeFrom(from_file_);
  retention.MergeFrom(flags_.retention);
  Limits limits;
  if (retention.budget() > 0) limits.budget = retention.budget();
  if (retention.keep() > 0) limits.keep = retention.keep();
  if (retention.has_min_free()) limits.min_free = std::max<int64_t>(retention.min_free(), 0);
  if (retention.rotate() > 0) limits.rotate = retention.rotate();
  if (retention.chunk_size() > 0) limits.chunk_size = retention.chunk_size();
  return limits;
}

}  // namespace tailfin::daemon
