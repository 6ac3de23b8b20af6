#include "daemon/control/configuration.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "common/base/file.hpp"
#include "common/base/toml/toml_file.hpp"
#include "common/retention/retention.hpp"
#include "common/settings/units.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {
namespace {

namespace fs = std::filesystem;

std::string NameOf(const toml::key& key) {
  std::string name = Lowercase(key.str());
  std::ranges::replace(name, '_', '-');
  return name;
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
  const toml::table table = flags_.needs_file || fs::exists(file())
                                ? ReadTomlFile(file(), R"(budget = "2G")")
                                : toml::table();
  for (const auto& [key, value] : table) {
    const std::string name = NameOf(key);
    if (value.is_table()) Refuse(key.source(), "the daemon's settings have no [sections]");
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
