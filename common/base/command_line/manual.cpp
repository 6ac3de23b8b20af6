#include "common/base/command_line/manual.hpp"

#include <fmt/format.h>

#include <sstream>

#include "common/base/file.hpp"

namespace tailfin::usage {
namespace {

// Roff would set a hyphen and curly quotes, which cannot be pasted into a shell.
std::string Roff(std::string_view text) {
  std::string roff = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\':
        roff += "\\e";
        break;
      case '-':
        roff += "\\-";
        break;
      case '\'':
        roff += "\\(aq";
        break;
      case '`':
        roff += "\\(ga";
        break;
      case '"':
        roff += "\\(dq";
        break;
      case '\n':
        roff += "\n\\&";
        break;
      default:
        roff += c;
    }
  }
  return roff;
}

std::string Bold(std::string_view text) { return "\\fB" + Roff(text) + "\\fR"; }
std::string Italic(std::string_view text) { return "\\fI" + Roff(text) + "\\fR"; }

std::string Entry(const std::string& term, const std::string& text) {
  return fmt::format(".TP\n{}\n{}\n", term, Roff(text));
}

std::string Synopsis(const Command& command, const std::string& words) {
  std::string line = Bold(words) + " [" + Italic("OPTIONS") + ']';
  for (const Parameter& option : command.options) {
    if (option.is_required) line += ' ' + Bold(option.names.front()) + ' ' + Italic(option.value);
  }
  for (const Parameter& argument : command.arguments) {
    const std::string name = Italic(argument.names.front()) + (argument.repeats ? "..." : "");
    line += argument.is_required ? ' ' + name : " [" + name + ']';
  }
  if (!command.commands.empty()) line += ' ' + Italic("COMMAND");
  return ".SH SYNOPSIS\n" + line + '\n';
}

std::string Parameters(const Command& command) {
  std::string text = command.arguments.empty() ? "" : ".SH ARGUMENTS\n";
  for (const Parameter& argument : command.arguments) {
    text += Entry(Italic(argument.names.front()), argument.help);
  }
  text += ".SH OPTIONS\n";
  for (const Parameter& option : command.options) {
    const std::string names = Bold(fmt::format("{}", fmt::join(option.names, ", ")));
    text += Entry(option.value.empty() ? names : names + ' ' + Italic(option.value), option.help);
  }
  return text;
}

std::string Commands(const Command& command, const std::string& page) {
  if (command.commands.empty()) return "";
  const bool has_groups = command.commands.front().group != command.commands.back().group;
  std::string text = ".SH COMMANDS\n";
  std::string group;
  for (const Command& below : command.commands) {
    if (has_groups && below.group != group) text += ".SS " + Roff(below.group) + '\n';
    group = below.group;
    text += Entry(Bold(page + '-' + below.name) + "(1)", below.summary);
  }
  return text;
}

std::string Footer(const std::string& footer) {
  std::string text;
  std::istringstream lines(footer);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty()) continue;
    if (line.starts_with(' ')) {
      text += ".nf\n" + Roff(line.substr(line.starts_with("  ") ? 2 : 1)) + "\n.fi\n";
    } else if (line.ends_with(':') && line.find(' ') == std::string::npos) {
      line.pop_back();
      for (char& c : line) c = static_cast<char>(toupper(c));
      text += ".SH " + Roff(line) + '\n';
    } else {
      text += Roff(line) + '\n';
    }
  }
  return text;
}

// `words` is the command as it is typed, and `parent` the page above it.
void WritePages(const Command& command, const std::string& words, const std::string& parent,
                const std::string& folder) {
  const std::string page = parent.empty() ? command.name : parent + '-' + command.name;
  std::string text = fmt::format(".TH {} 1 \"\" \"Tailfin {}\" \"Tailfin Manual\"\n.nh\n.ad l\n",
                                 Roff(page), TAILFIN_VERSION);
  text += fmt::format(".SH NAME\n{} \\- {}\n", Roff(page), Roff(command.summary));
  text += Synopsis(command, words) + Commands(command, page) + Parameters(command);
  text += Footer(command.footer);
  if (!parent.empty()) text += ".SH SEE ALSO\n" + Bold(parent) + "(1)\n";
  ReplaceFile(fmt::format("{}/{}.1", folder, page), text);
  for (const Command& below : command.commands) {
    WritePages(below, words + ' ' + below.name, page, folder);
  }
}

}  // namespace

void WriteManual(const Command& program, const std::string& folder) {
  WritePages(program, program.name, "", folder);
}

}  // namespace tailfin::usage
