// The daemon's own settings. A flag or a request outranks the file, and that outranks what the last
// daemon was told.
#pragma once

#include <string>

#include "daemon/store/repository.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

class Configuration {
 public:
  struct Flags {
    control::Retention retention;
    std::string metrics;
    std::string file;
    bool needs_file = false;  // The usual one need not exist.
    bool resumes = false;
  };

  // `folder` keeps what this daemon is told, for the next.
  Configuration(const std::string& folder, Flags flags);

  // If it throws, nothing has changed.
  void Reload();
  void Override(const control::Retention& retention);

  Limits limits() const;
  // Empty for none.
  std::string metrics_path() const { return flags_.metrics.empty() ? metrics_ : flags_.metrics; }
  const std::vector<control::Rule>& rules() const { return rules_; }
  const std::string& file() const { return flags_.file; }

 private:
  const std::string saved_path_;
  Flags flags_;
  control::Retention resumed_;
  control::Retention from_file_;
  std::string metrics_;
  std::vector<control::Rule> rules_;
};

}  // namespace tailfin::daemon
