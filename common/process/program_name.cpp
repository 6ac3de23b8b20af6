#include "common/process/program_name.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/process/procfs.hpp"

namespace tailfin {
namespace {

constexpr size_t kLongestCommandLine = 128 << 10, kLongestMainArgument = 200;

// The lists have a space on each side of every item.
struct Launcher {
  std::string_view programs;
  std::string_view with_value;  // Options whose value is the next word.
  std::string_view with_name;   // Those whose value is the name.
  // Short options after which there is no script, and those whose value may follow at once.
  std::string_view letters_with_code = "", letters_with_value = "";
  // After an option that is not listed, a word counts only if it ends in one of these.
  std::string_view suffixes = "";
};

constexpr std::array kLaunchers{
    Launcher{" java ",
             " -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
             "--limit-modules --add-exports --add-opens --add-reads --patch-module --source "
             "--enable-native-access ",
             " -jar -m --module "},
    Launcher{" python pypy ", " -W -X --check-hash-based-pycs ", " -m ", "c", "WXm", " .py "},
    // Node.js renames its first thread from version 23 on.
    Launcher{" node nodejs MainThread node-MainThread ", " -r --require --import --loader -C ", "",
             "ep", "", " .js .mjs .cjs .ts .mts "},
    Launcher{" ruby ", " -I -r -C -E ", "", "e", "IrCEFiWx", " .rb "},
    Launcher{" perl ", " -I ", "", "eE", "IMmFidx", " .pl "},
    Launcher{" php ", " -d -c -z -S -t ", " -f ", "rRBE", "dcz", " .php "},
    Launcher{" sh bash dash zsh ksh ", " -o +o -O +O --rcfile --init-file ", "", "cs", "", " .sh "},
};

bool IsAmong(std::string_view item, std::string_view list) {
  return !item.empty() && item.find(' ') == std::string_view::npos &&
         list.find(fmt::format(" {} ", item)) != std::string_view::npos;
}

std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Also for "python3.14t".
const Launcher* FindLauncher(std::string_view program) {
  program = program.substr(0, program.find_first_of("0123456789"));
  const auto* const found = std::ranges::find_if(
      kLaunchers, [&](const Launcher& launcher) { return IsAmong(program, launcher.programs); });
  return found != kLaunchers.end() ? found : nullptr;
}

// As in "com.acme.Main".
bool IsQualifiedClass(std::string_view word) {
  const size_t dot = word.rfind('.');
  return dot != std::string_view::npos && dot + 1 < word.size() && islower(word[0] & 0xff) != 0 &&
         isupper(word[dot + 1] & 0xff) != 0 && std::ranges::all_of(word, [](unsigned char c) {
           return isalnum(c) != 0 || c == '.' || c == '_' || c == '$';
         });
}

std::string_view FindInJava(const Launcher& java, const std::vector<std::string>& words) {
  bool has_option_file = false;  // The main class may be in it, and arguments follow.
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string_view word = words[at];
    if (IsAmong(word, java.with_name)) {
      // Further options may come between -jar and its file.
      ++at;
      while (at < words.size() && words[at].starts_with('-')) ++at;
      const std::string_view name = at < words.size() ? FileName(words[at]) : "";
      return !has_option_file || name.ends_with(".jar") || IsQualifiedClass(name) ? name : "";
    }
    if (word.starts_with("--module=")) return FileName(word.substr(word.find('=') + 1));
    if (word.starts_with('@')) {
      has_option_file = true;
    } else if (IsAmong(word, java.with_value)) {
      ++at;
    } else if (!word.starts_with('-')) {
      return !has_option_file || IsQualifiedClass(word) ? FileName(word) : "";
    }
  }
  return "";
}

std::string_view FindScript(const Launcher& launcher, const std::vector<std::string>& words) {
  bool may_be_value = false;
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const std::string_view next = at + 1 < words.size() ? FileName(words[at + 1]) : "";
    if (word == "-" || word == "--eval" || word == "--print") return "";
    if (IsAmong(word, launcher.with_value)) {
      ++at;
      may_be_value = false;
      continue;
    }
    if (word.starts_with("--")) {
      may_be_value = word != "--" && word.find('=') == std::string_view::npos;
      continue;
    }
    if (!word.starts_with('-')) {
      const std::string_view suffix = word.substr(std::min(word.rfind('.'), word.size()));
      return !may_be_value || IsAmong(suffix, launcher.suffixes) ? FileName(word) : "";
    }
    may_be_value = false;
    // Short options may be joined, as in "-uBm".
    for (size_t place = 1; place < word.size() && word[0] == '-'; ++place) {
      const std::string option{'-', word[place]};
      const bool is_last = place + 1 == word.size();
      if (launcher.letters_with_code.find(word[place]) != std::string_view::npos) return "";
      if (IsAmong(option, launcher.with_name)) return is_last ? next : word.substr(place + 1);
      if (is_last && place > 1 && IsAmong(option, launcher.with_value)) ++at;
      if (launcher.letters_with_value.find(word[place]) != std::string_view::npos) break;
    }
  }
  return "";
}

}  // namespace

std::string FindMainArgument(const std::vector<std::string>& command_line) {
  // A process that has set a title has another first word.
  const Launcher* const launcher =
      command_line.empty() ? nullptr : FindLauncher(FileName(command_line[0]));
  if (launcher == nullptr || command_line[0].find(": ") != std::string::npos) return "";
  const std::string_view name = launcher == kLaunchers.data() ? FindInJava(*launcher, command_line)
                                                              : FindScript(*launcher, command_line);
  return std::string(name.substr(0, kLongestMainArgument));
}

std::vector<std::string> ReadCommandLine(pid_t pid) {
  const Descriptor file(open(fmt::format("/proc/{}/cmdline", pid).c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<std::string> words(1);
  std::array<char, 4096> piece{};
  for (size_t total = 0; total < kLongestCommandLine; total += piece.size()) {
    const ssize_t size = read(file.get(), piece.data(), piece.size());
    for (ssize_t at = 0; at < size; ++at) {
      if (piece.at(at) == '\0') {
        words.emplace_back();
      } else {
        words.back() += piece.at(at);
      }
    }
    if (std::cmp_less(size, piece.size())) break;
  }
  while (!words.empty() && words.back().empty()) words.pop_back();
  return words;
}

std::string WithoutTitle(const std::string& program) {
  return program.substr(0, program.find(": ", 1));
}

std::string ReadUsefulName(pid_t pid, const std::string& program) {
  if (FindLauncher(program) == nullptr) return WithoutTitle(program);
  const std::string name = FindMainArgument(ReadCommandLine(pid));
  // The process may have become another program meanwhile.
  const auto stat = name.empty() ? std::nullopt : ProcessStat::Read(pid);
  return stat && FindLauncher(stat->name()) == FindLauncher(program) ? name : program;
}

}  // namespace tailfin
