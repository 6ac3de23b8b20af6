#include "common/base/toml/settings_table.hpp"

#include <fmt/core.h>

namespace tailfin {
namespace {

std::string TriggerText(const toml::node& node) {
  if (!node.is_table()) return TextOf(node, false);
  std::string condition, options;
  for (const auto& [key, value] : *node.as_table()) {
    const std::string name = Lowercase(key.str());
    const std::string text = TextOf(value);
    const bool is_condition = name == "when" || name == "condition";
    settings::Trigger scratch;
    const std::string hint = is_condition ? settings::ParseTrigger(text, scratch)
                                          : settings::SetTriggerOption(name, text, scratch);
    if (!hint.empty()) Refuse(value.source(), fmt::format("{} '{}': {}", name, text, hint));
    (is_condition ? condition : options) +=
        is_condition ? text : fmt::format(" --{} {}", name, text);
  }
  if (condition.empty())
    Refuse(node.source(), "a trigger needs a line such as when = \"cpu > 80%\"");
  return condition + options;
}

}  // namespace

void SettingsTable::Add(const toml::key& key, const toml::node& value, std::string_view others) {
  std::string name = Lowercase(key.str());
  if (name == "triggers" || name == "labels") name.pop_back();
  const settings::Setting* const setting = settings::FindSetting(name);
  if (setting == nullptr || setting->help.empty()) {
    Refuse(key.source(), fmt::format("'{}' is not a setting; `tailfin set --help` lists them{}",
                                     key.str(), others));
  }
  if (name == "label" && value.is_table()) {
    // TOML takes a key with dots, such as app.kubernetes.io, for nested tables.
    std::vector<std::pair<std::string, const toml::table*>> tables{{"", value.as_table()}};
    while (!tables.empty()) {
      const auto [prefix, table] = tables.back();
      tables.pop_back();
      for (const auto& [label, text] : *table) {
        const std::string whole = prefix + std::string(label.str());
        if (text.is_table()) {
          tables.emplace_back(whole + '.', text.as_table());
        } else {
          Set(*setting, fmt::format("{}={}", whole, TextOf(text, false)), text);
        }
      }
    }
    return;
  }
  if (name != "trigger" && name != "label") return Set(*setting, TextOf(value), value);
  if (!value.is_array()) return Set(*setting, TriggerText(value), value);
  for (const toml::node& item : *value.as_array()) Set(*setting, TriggerText(item), item);
}

void SettingsTable::Set(const settings::Setting& setting, const std::string& text,
                        const toml::node& node) {
  if (const std::string hint = setting.set(text, settings_); !hint.empty()) {
    Refuse(node.source(), fmt::format("{} '{}': {}", setting.name, text, hint));
  }
  options_ += settings::FormatOption(setting.name, text);
}

}  // namespace tailfin
