// What `check` and `diff` share: --fail-if, --junit and --markdown.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/command_line/command_line.hpp"
#include "tools/analysis/findings.hpp"
#include "tools/cli/input.hpp"

namespace tailfin::cli {

class Gate {
 public:
  explicit Gate(bool has_base) : has_base_(has_base) {}

  void Declare(Options options);
  // Parses the rules and opens the files, so that a mistake shows before the long work.
  void Prepare();
  analysis::Findings Judge(const analysis::Evidence* base, const analysis::Evidence& now,
                           const Input& input) const;
  // Prints, writes the files, and gives the exit status.
  int Publish(const analysis::Findings& findings);

 private:
  bool has_base_;
  std::vector<std::string> texts_, more_texts_;
  std::vector<analysis::Rule> rules_;
  std::string junit_path_, markdown_path_;
  std::optional<OutputFile> junit_, markdown_;
};

}  // namespace tailfin::cli
