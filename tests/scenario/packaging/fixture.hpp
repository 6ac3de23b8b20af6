#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "common/base/error.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

class Packaging : public ::testing::Test, protected Sandbox {
 protected:
  // Gives the standard output; throws unless the status is 0.
  static std::string Must(const Words& command, const Words& environment = {}) {
    Outcome outcome = RunCommand(command, environment);
    if (outcome.status != 0) throw Error(command[0] + " failed: " + outcome.out + outcome.err);
    return std::move(outcome.out);
  }

  // Installs what one folder of the sources contributes, and then moves the prefix.
  std::string Install(const std::string& folder) const {
    Must({"cmake", "--install", BuildPath(folder), "--prefix", Path("first")});
    std::filesystem::rename(Path("first"), Path("prefix"));
    return Path("prefix");
  }
};

// The words of `text` that begin with `start`.
inline std::set<std::string> WordsFrom(const std::string& text, const std::string& start) {
  std::set<std::string> found;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (word.starts_with(start)) found.insert(word);
  }
  return found;
}

}  // namespace tailfin::testing
