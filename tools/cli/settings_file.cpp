#include "tools/cli/settings_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include "format/base/error.hpp"
#include "format/base/file.hpp"
#include "format/base/text.hpp"
#include "format/wire/settings.hpp"

namespace tailfin::cli {
namespace {

constexpr size_t kMaxFileSize = 64 << 10;

[[noreturn]] void Refuse(const toml::source_region& where, const std::string& why) {
  throw Error(fmt::format("line {}: {}", where.begin.line, Printable(why)));
}

// As it would stand on a command line, where a list has commas.
std::string TextOf(const toml::node& node, bool may_be_list = true) {
  if (const auto text = node.value_exact<std::string>()) return *text;
  if (const auto flag = node.value_exact<bool>()) return *flag ? "on" : "off";
  if (const auto number = node.value_exact<int64_t>()) return std::to_string(*number);
  if (!node.is_array() || !may_be_list) {
    Refuse(node.source(), "give text in quotes, a whole number, true, false, or a list of those");
  }
  std::string text;
  for (const toml::node& item : *node.as_array()) {
    text += (text.empty() ? "" : ",") + TextOf(item, false);
  }
  return text;
}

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

std::string ReadSmallFile(const std::string& path) {
  const File file = File::Open(path);
  std::string text(kMaxFileSize + 1, '\0');
  size_t size = 0;
  for (ssize_t more = 0; (more = read(file.fd(), &text[size], text.size() - size)) != 0;) {
    if (more < 0) throw SystemError("cannot read it", errno);
    size += more;
  }
  if (size > kMaxFileSize)
    throw Error("it exceeds 64 KiB, which no settings need; is it the right file?");
  text.resize(size);
  return text;
}

}  // namespace

std::string ReadSettingsFile(const std::string& path) {
  const std::string text = ReadSmallFile(path);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error("it is in UTF-16; save it as UTF-8");
  }
  try {
    Translation translation;
    for (const auto& [key, value] : toml::parse(text)) translation.Add(key, value);
    return translation.options;
  } catch (const toml::parse_error& error) {
    const bool is_repeated = error.description().find("redefine") != std::string_view::npos;
    Refuse(error.source(),
           fmt::format("{}; {}", error.description(),
                       is_repeated ? "give each key once, and write [[trigger]] above each trigger"
                                   : "text and units need quotes, as in cpu = \"10ms\""));
  }
}

}  // namespace tailfin::cli
