// A process's settings as TOML has them, in a file for `--settings` or in a rule of the daemon's.
#pragma once

#include "common/base/toml/toml_file.hpp"
#include "common/settings/settings.hpp"

namespace tailfin {

class SettingsTable {
 public:
  // Throws an Error that names the line. `others` ends the message for a key that is no setting.
  void Add(const toml::key& key, const toml::node& value, std::string_view others = "");

  // As on a command line.
  const std::string& options() const { return options_; }

 private:
  void Set(const settings::Setting& setting, const std::string& text, const toml::node& node);

  settings::Settings settings_;
  std::string options_;
};

}  // namespace tailfin
