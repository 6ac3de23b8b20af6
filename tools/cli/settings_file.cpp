#include "tools/cli/settings_file.hpp"

#include <fmt/core.h>

#include "common/base/toml/toml_file.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::cli {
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

class Translation {
 public:
  void Add(const toml::key& key, const toml::node& value) {
    const settings::Setting* const setting =
        settings::FindSetting(Lowercase(key.str()) == "triggers" ? "trigger" : key.str());
    if (setting == nullptr || setting->help.empty()) {
      Refuse(key.source(),
             fmt::format("'{}' is not a setting; `tailfin set --help` lists them", key.str()));
    }
    if (setting->name != "trigger") return Set(*setting, TextOf(value), value);
    if (!value.is_array()) return Set(*setting, TriggerText(value), value);
    for (const toml::node& item : *value.as_array()) Set(*setting, TriggerText(item), item);
  }

  std::string options;

 private:
  void Set(const settings::Setting& setting, const std::string& text, const toml::node& node) {
    if (const std::string hint = setting.set(text, settings_); !hint.empty()) {
      Refuse(node.source(), fmt::format("{} '{}': {}", setting.name, text, hint));
    }
    options += settings::FormatOption(setting.name, text);
  }

  settings::Settings settings_;
};

}  // namespace

std::string ReadSettingsFile(const std::string& path) {
  Translation translation;
  for (const auto& [key, value] : ReadTomlFile(path, R"(cpu = "10ms")"))
    translation.Add(key, value);
  return translation.options;
}

}  // namespace tailfin::cli
