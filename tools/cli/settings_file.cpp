#include "tools/cli/settings_file.hpp"

#include <fmt/core.h>

#include "format/toml/toml_file.hpp"
#include "format/wire/settings.hpp"

namespace tailfin::cli {
namespace {

std::string TriggerText(const toml::node& node) {
  if (!node.is_table()) return TextOf(node, false);
  std::string condition, options;
  for (const auto& [key, value] : *node.as_table()) {
    const std::string name = wire::Lowercase(key.str());
    const std::string text = TextOf(value);
    const bool is_condition = name == "when" || name == "condition";
    wire::Trigger scratch;
    const std::string hint = is_condition ? wire::ParseTrigger(text, scratch)
                                          : wire::SetTriggerOption(name, text, scratch);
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
    const wire::Setting* const setting =
        wire::FindSetting(wire::Lowercase(key.str()) == "triggers" ? "trigger" : key.str());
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
  void Set(const wire::Setting& setting, const std::string& text, const toml::node& node) {
    if (const std::string hint = setting.set(text, settings_); !hint.empty()) {
      Refuse(node.source(), fmt::format("{} '{}': {}", setting.name, text, hint));
    }
    options += wire::FormatOption(setting.name, text);
  }

  wire::Settings settings_;
};

}  // namespace

std::string ReadSettingsFile(const std::string& path) {
  Translation translation;
  for (const auto& [key, value] : ReadTomlFile(path, R"(cpu = "10ms")"))
    translation.Add(key, value);
  return translation.options;
}

}  // namespace tailfin::cli
