#include "tools/cli/recording_options.hpp"

#include <algorithm>
#include <charconv>

#include "common/base/toml/settings_table.hpp"
#include "common/settings/settings.hpp"
#include "tools/cli/jdk_events.hpp"

namespace tailfin::cli {
namespace {

// It leaves room for the daemon's folder.
void CheckSize(const std::string& settings) {
  if (settings.size() > settings::kMaxOptionsSize - settings::kMaxAttachOptionsSize) {
    throw Error("the settings exceed 7000 bytes; shorten them");
  }
}

}  // namespace

void DeclareSettings(Options& options, std::string& text) {
  for (const settings::Setting& setting : settings::kSettings) {
    if (setting.help.empty()) continue;
    const OptionSpec spec{"--" + std::string(setting.name), std::string(setting.value_name),
                          std::string(setting.help)};
    const auto take = [&](const std::string& value) {
      settings::Settings scratch;
      if (const std::string hint = setting.set(value, scratch); !hint.empty()) throw Error(hint);
      text += settings::FormatOption(setting.name, value);
      CheckSize(text);
    };
    if (setting.name == "jdk-events") {
      options.AddSwitch(spec, [take](const std::string& value) { take(ResolveJfcPath(value)); });
    } else if (!setting.needs_value()) {
      options.AddSwitch(spec, take);
    } else if (setting.name == "trigger" || setting.name == "label") {
      options.AddRepeatable(spec, take);
    } else {
      options.Add(spec, take);
    }
  }
  options.Add({"--settings", "FILE.toml", "Settings and triggers from a file; flags override it"},
              [&text](const std::string& path) {
                SettingsTable table;
                for (const auto& [key, value] : ReadTomlFile(path, R"(cpu = "10ms")"))
                  table.Add(key, value);
                text.insert(0, table.options());
                CheckSize(text);
              });
}

std::string WithHome(const std::string& settings, const std::string& home) {
  std::string text = settings + settings::FormatOption("home", home);
  if (home.size() > settings::kMaxAttachOptionsSize - 100)
    throw Error("the path " + home + " is too long; choose a shorter one");
  return text;
}

void MarkCommandOfRun(std::vector<std::string>& words) {
  if (words.size() < 2 || words[1] != "run") return;
  for (auto word = words.begin() + 2; word != words.end() && *word != "--"; ++word) {
    if (!word->starts_with('-')) {
      words.insert(word, "--");
      return;
    }
    const bool is_whole =
        word->starts_with("--") ? word->find('=') != std::string::npos : word->size() != 2;
    if (is_whole || *word == "--outside" || word + 1 == words.end()) continue;
    const settings::Setting* const setting = settings::FindSetting(*word);
    if (setting == nullptr || setting->needs_value()) {
      if (!word[1].starts_with('-')) ++word;
      continue;
    }
    // In `--leaks true` and `--leaks git log -- FILE` the next word is the command.
    settings::Settings scratch;
    const auto mark = std::find(word, words.end(), "--");
    const bool has_value = !word[1].starts_with('-') && mark != words.end() &&
                           (mark == word + 2 || setting->set(word[1], scratch).empty());
    *word += has_value ? '=' + word[1] : "=on";
    if (has_value) words.erase(word + 1);
  }
}

std::optional<uint64_t> ParseSnapshotId(const std::string& typed) {
  const std::string text = Lowercase(Trim(typed));
  if (!text.starts_with('s')) return std::nullopt;
  const auto number = settings::detail::ParseCount(text.substr(1));
  return number > 0 ? std::optional<uint64_t>(*number) : std::nullopt;
}

pid_t ParsePid(const std::string& typed) {
  const std::string_view text = Trim(typed);
  pid_t pid = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), pid);
  if (error != std::errc() || end != text.data() + text.size() || pid <= 0) {
    throw Error("give one process id, as `ps` or `tailfin ls` shows it");
  }
  return pid;
}

void DeclarePid(Options& options, pid_t& pid, bool required) {
  options.Add({"PID", "", "The id of the process", required},
              [&pid](const std::string& typed) { pid = ParsePid(typed); });
}

}  // namespace tailfin::cli
