// What a program accepts, as its parser has it. The manual and the completions come from this.
#pragma once

#include <string>
#include <vector>

namespace tailfin::usage {

struct Parameter {
  std::vector<std::string> names;  // {"-o", "--output"}, or {"PID"} for a positional argument.
  std::string value;               // "FILE", "drop|wait", "[on|off]"; empty for a flag.
  std::string help;
  bool is_required = false;
  bool repeats = false;

  bool NeedsValue() const { return !value.empty() && !value.starts_with('['); }
};

struct Command {
  std::string name;
  std::string group;
  std::string summary;
  std::string footer;  // Indented lines, below titles such as "Examples:".
  std::vector<Parameter> arguments;
  std::vector<Parameter> options;
  std::vector<Command> commands;
};

}  // namespace tailfin::usage
