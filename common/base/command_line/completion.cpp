#include "common/base/command_line/completion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "common/base/text.hpp"
#include "common/process/procfs.hpp"

namespace tailfin::usage {
namespace {

// "[default|FILE.jfc]" has two. Those in capitals stand for something else.
std::vector<std::string> Alternatives(std::string value) {
  std::erase_if(value, [](char c) { return c == '[' || c == ']'; });
  std::vector<std::string> alternatives;
  std::istringstream list(value);
  for (std::string word; std::getline(list, word, '|');) alternatives.push_back(word);
  return alternatives;
}

bool Contains(const std::vector<std::string>& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

const Parameter* FindOption(const Command& command, std::string_view name) {
  const auto found = std::ranges::find_if(
      command.options, [&](const Parameter& option) { return Contains(option.names, name); });
  return found == command.options.end() ? nullptr : &*found;
}

class Offer {
 public:
  explicit Offer(std::string typed) : typed_(std::move(typed)) {}

  void Add(const std::string& word, const std::string& help) {
    if (word.starts_with(typed_)) lines_ += word + '\t' + Printable(help) + '\n';
  }

  void AddOptions(const Command& command) {
    for (const Parameter& option : command.options) {
      for (const std::string& name : option.names) Add(name, option.help);
    }
  }

  void AddValues(const Parameter& parameter) {
    for (const std::string& word : Alternatives(parameter.value)) {
      if (word.starts_with("FILE")) kind_ = "files";
      if (word == "FOLDER") kind_ = "folders";
      if (word == "PID") AddProcesses();
      if (islower(word[0]) != 0) Add(word, "");
    }
  }

  std::string Text() const { return kind_ + '\n' + lines_; }

 private:
  // The program of a kernel thread or of another user's process cannot be read.
  void AddProcesses() {
    for (const pid_t pid : ListNumbers("/proc")) {
      if (pid == getpid() || access(fmt::format("/proc/{}/exe", pid).c_str(), F_OK) != 0) continue;
      if (const auto stat = ProcessStat::Read(pid)) Add(std::to_string(pid), stat->name());
    }
  }

  std::string typed_;
  std::string kind_ = "nothing";
  std::string lines_;
};

// Where the words so far have led.
struct Position {
  const Command* command;
  size_t arguments = 0;
  const Parameter* last_option = nullptr;  // If it was the last word, and has no value yet.
  bool are_options_over = false;

  bool IsOption(const std::string& word) const {
    return !are_options_over && word.starts_with('-');
  }

  bool IsValue(const std::string& word) const {
    return last_option != nullptr &&
           (last_option->NeedsValue() || Contains(Alternatives(last_option->value), word));
  }

  const Parameter* NextArgument() const {
    const std::vector<Parameter>& all = command->arguments;
    if (arguments < all.size()) return &all[arguments];
    return !all.empty() && all.back().repeats ? &all.back() : nullptr;
  }

  // An option that can do without a value gets one only if no argument is left.
  const Parameter* WantsValue(const std::string& word) const {
    if (last_option != nullptr && last_option->NeedsValue()) return last_option;
    if (IsOption(word)) return nullptr;
    if (const Parameter* const argument = NextArgument()) return argument;
    return last_option != nullptr && !last_option->value.empty() ? last_option : nullptr;
  }

  bool BeginsCommandLine(const std::string& word) const {
    const Parameter* const next = NextArgument();
    return next != nullptr && next->value == "COMMAND" && !IsValue(word) && !IsOption(word);
  }

  void Pass(const std::string& word) {
    const bool is_value = IsValue(word);
    last_option = nullptr;
    if (is_value) return;
    if (IsOption(word)) {
      are_options_over = word == "--";
      last_option = FindOption(*command, word);
    } else if (const auto below = std::ranges::find(command->commands, word, &Command::name);
               below != command->commands.end()) {
      command = &*below;
    } else {
      ++arguments;
    }
  }
};

std::string CompleteWord(const Position& at, const std::string& typed) {
  if (const size_t equals = typed.find('='); at.IsOption(typed) && equals != std::string::npos) {
    Offer offer(typed.substr(equals + 1));
    const Parameter* const option = FindOption(*at.command, typed.substr(0, equals));
    if (option != nullptr) offer.AddValues(*option);
    return offer.Text();
  }
  Offer offer(typed);
  if (const Parameter* const wanted = at.WantsValue(typed)) {
    offer.AddValues(*wanted);
  } else if (at.IsOption(typed) || at.command->commands.empty()) {
    offer.AddOptions(*at.command);
  } else {
    for (const Command& below : at.command->commands) offer.Add(below.name, below.summary);
  }
  return offer.Text();
}

}  // namespace

std::string Complete(const Command& program, std::span<const std::string> words) {
  Position at{&program};
  for (size_t i = 0; i < words.size(); ++i) {
    if (at.BeginsCommandLine(words[i])) return fmt::format("command {}\n", i);
    if (i + 1 < words.size()) at.Pass(words[i]);
  }
  return CompleteWord(at, words.empty() ? "" : words.back());
}

}  // namespace tailfin::usage
