// What `check` and `diff` share: --fail-if, --strict, --junit and --markdown.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/command_line/command_line.hpp"
#include "tools/analysis/judgement.hpp"
#include "tools/cli/input.hpp"

namespace tailfin::cli {

class Gate {
 public:
  explicit Gate(bool has_base) : has_base_(has_base) {}

  void Declare(Options options);
  // Parses the rules and opens the files, so that a mistake shows before the long work.
  // `stray_rules` are further ones that the parser took for something else.
  void Prepare(const std::vector<std::string>& stray_rules = {}, const std::string& page_path = {});
  // Reads one run into `evidence` and into `more`, and finishes them. The last run that is read
  // gives the Markdown file its findings.
  void Read(Input& input, analysis::Evidence& evidence, std::vector<model::Sink*> more = {});
  analysis::Judgement Judge(const analysis::Runs& base, const analysis::Runs& now,
                            const Input& input) const;
  // Prints, writes the files, and gives the exit status.
  int Publish(const analysis::Judgement& judgement);

 private:
  bool has_base_;
  bool is_strict_ = false;
  bool is_output_taken_ = false;  // By one of the files.
  std::vector<std::string> texts_, more_texts_;
  std::vector<analysis::Rule> rules_;
  std::string findings_;
  std::string junit_path_, markdown_path_;
  std::optional<OutputFile> junit_, markdown_;
};

}  // namespace tailfin::cli
