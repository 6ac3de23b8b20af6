// The little of CLI11 that our programs use. It keeps that slow header in one source file.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/error.hpp"

namespace CLI {
class App;
}

namespace tailfin {

struct OptionSpec {
  std::string name;        // "-o,--output"; without dashes for a positional argument.
  std::string value_name;  // "FILE"
  std::string help;
  bool required = false;
};

class Options {
 public:
  explicit Options(CLI::App& app) : app_(app) {}

  // `take` may throw an Error that says what to type instead; it becomes a usage error.
  void Add(const OptionSpec& spec, const std::function<void(const std::string&)>& take);
  void Add(const OptionSpec& spec, std::string& value);
  // Repeatable; as a positional argument it takes all the rest.
  void Add(const OptionSpec& spec, std::vector<std::string>& values);
  // The same, and each time it takes all words up to the next option.
  void AddList(const OptionSpec& spec, std::vector<std::string>& values);
  void AddDuration(const OptionSpec& spec, std::optional<int64_t>& nanoseconds);
  void AddSize(const OptionSpec& spec, std::optional<int64_t>& bytes);
  void AddFlag(const std::string& name, const std::string& help, bool& value);
  // A flag that may be followed by a value, which is "on" otherwise.
  void AddSwitch(const OptionSpec& spec, const std::function<void(const std::string&)>& take);
  // As Add, for each time that it is given.
  void AddRepeatable(const OptionSpec& spec, const std::function<void(const std::string&)>& take);
  void SetExamples(const std::string& text);

  // `run` is called if the user names this subcommand. Help lists it under `group`.
  Options AddCommand(const std::string& name, const std::string& group, const std::string& help,
                     const std::function<void()>& run);

 private:
  CLI::App& app_;
};

// A whole `main`: parses, calls `run`, prints an Error, and gives the exit status.
int RunProgram(const std::string& name, const std::string& description, int argc, char** argv,
               const std::function<void(Options)>& declare, const std::function<int()>& run);

}  // namespace tailfin
