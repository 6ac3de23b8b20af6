#include "tools/cli/recording_options.hpp"

#include <charconv>

#include "format/wire/settings.hpp"

namespace tailfin::cli {

void DeclareSettings(Options& options, std::string& text) {
  for (const wire::Setting& setting : wire::kSettings) {
    if (setting.help.empty()) continue;
    const OptionSpec spec{"--" + std::string(setting.name), std::string(setting.value_name),
                          std::string(setting.help)};
    const auto take = [&](const std::string& value) {
      wire::Settings scratch;
      if (const std::string hint = setting.set(value, scratch); !hint.empty()) throw Error(hint);
      text += wire::FormatOption(setting.name, value);
      if (text.size() > wire::kMaxOptionsSize - wire::kMaxAttachOptionsSize)
        throw Error("the settings exceed 7000 bytes; shorten them");
    };
    if (setting.value_name.empty()) {
      options.AddSwitch(spec, take);
    } else if (setting.name == "trigger") {
      options.AddRepeatable(spec, take);
    } else {
      options.Add(spec, take);
    }
  }
}

std::string WithHome(const std::string& settings, const std::string& home) {
  std::string text = settings + wire::FormatOption("home", home);
  if (home.size() > wire::kMaxAttachOptionsSize - 100)
    throw Error("the path " + home + " is too long; choose a shorter one");
  return text;
}

void DeclarePid(Options& options, pid_t& pid, bool required) {
  options.Add({"PID", "", "The id of the process", required}, [&pid](const std::string& typed) {
    const std::string_view text = wire::Trim(typed);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), pid);
    if (error != std::errc() || end != text.data() + text.size() || pid <= 0) {
      throw Error("give one process id, as `ps` or `tailfin ls` shows it");
    }
  });
}

}  // namespace tailfin::cli
