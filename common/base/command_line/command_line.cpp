#include "common/base/command_line/command_line.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <sstream>

#include "common/base/command_line/completion.hpp"
#include "common/base/command_line/manual.hpp"
#include "common/base/output_file.hpp"
#include "common/settings/units.hpp"

namespace tailfin {
namespace {

CLI::Option* Describe(CLI::Option* option, const OptionSpec& spec) {
  // What a positional argument may be is for completion; its name says enough in the help.
  if (!spec.name.starts_with('-') && !spec.value_name.empty()) {
    option->option_text(spec.required ? "REQUIRED" : " ");
  }
  return option->type_name(spec.value_name)->required(spec.required);
}

usage::Command UsageOf(const CLI::App& app) {
  usage::Command command;
  command.name = app.get_name();
  command.group = app.get_group();
  command.summary = app.get_description();
  command.footer = app.get_footer();
  for (const CLI::Option* option : app.get_options()) {
    usage::Parameter parameter{{},
                               option->get_items_expected_max() > 0 ? option->get_type_name() : "",
                               option->get_description(),
                               option->get_required(),
                               option->get_expected_max() > 1};
    for (const std::string& name : option->get_snames()) parameter.names.push_back('-' + name);
    for (const std::string& name : option->get_lnames()) parameter.names.push_back("--" + name);
    if (option->get_positional()) {
      parameter.names = {option->get_name()};
      if (parameter.value.empty()) parameter.value = option->get_name();
    }
    (option->get_positional() ? command.arguments : command.options).push_back(parameter);
  }
  for (const CLI::App* below : app.get_subcommands({})) command.commands.push_back(UsageOf(*below));
  return command;
}

// `--complete WORD...` is for shells and `--manual FOLDER` for the build, so help shows neither.
bool AnswerAboutUsage(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.size() >= 2 && words[1] == "--complete") {
    fmt::print("{}", usage::Complete(UsageOf(app), std::span(words).subspan(2)));
    return true;
  }
  if (words.size() == 3 && words[1] == "--manual") {
    usage::WriteManual(UsageOf(app), words[2]);
    return true;
  }
  return false;
}

// The command as far as the user got with it, such as "tailfin daemon".
std::pair<std::string, const CLI::App*> Innermost(const CLI::App& root) {
  std::string words = root.get_name();
  const CLI::App* app = &root;
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    words += ' ' + app->get_name();
  }
  return {words, app};
}

int ReportUsageError(const CLI::App& root, const CLI::ParseError& error) {
  const auto [words, app] = Innermost(root);
  const bool lacks_command = app->get_require_subcommand_min() > 0;
  if (lacks_command && app->remaining().empty()) {
    fmt::print(stderr, "{}", root.help());
  } else {
    const std::string cause =
        lacks_command ? fmt::format("'{}' is not a command", app->remaining()[0]) : error.what();
    fmt::print(stderr, "{}: {}; see `{} --help`\n", root.get_name(), cause, words);
  }
  return static_cast<int>(ExitStatus::kUsage);
}

int ParseAndRun(CLI::App& app, int argc, char** argv, const std::function<int()>& run) {
  if (AnswerAboutUsage(app, {argv, argv + argc})) return 0;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    std::ostringstream text;
    const int status = app.exit(help, text);
    StandardOutput().Write(text.str());
    return status;
  } catch (const CLI::ParseError& error) {
    return ReportUsageError(app, error);
  }
  return run();
}

}  // namespace

void Options::Add(const OptionSpec& spec, const std::function<void(const std::string&)>& take) {
  const std::string name = spec.name.substr(spec.name.rfind(',') + 1);
  const auto take_or_explain = [name, take](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      throw Error(fmt::format("{} '{}': {}", name, text, error.what()), ExitStatus::kUsage);
    }
  };
  Describe(app_.add_option_function<std::string>(spec.name, take_or_explain, spec.help), spec);
}

void Options::Add(const OptionSpec& spec, std::string& value) {
  Add(spec, [&value](const std::string& text) { value = text; });
}

void Options::Add(const OptionSpec& spec, std::vector<std::string>& values) {
  const CLI::callback_t take = [&values](const CLI::results_t& words) {
    values = words;
    return true;
  };
  CLI::Option* option = Describe(app_.add_option(spec.name, take, spec.help), spec);
  option->allow_extra_args(false)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  // CLI11's own way to take many words splits "[a,b]". A minimum that TakeAll never enforces
  // makes a positional argument take them all as they are.
  if (!spec.name.starts_with('-')) option->expected(CLI::detail::expected_max_vector_size - 1, -1);
}

void Options::AddList(const OptionSpec& spec, std::vector<std::string>& values) {
  Add(spec, values);
  app_.get_option(spec.name)->allow_extra_args(true);
}

void Options::AddDuration(const OptionSpec& spec, std::optional<int64_t>& nanoseconds) {
  Add(spec, [&nanoseconds](const std::string& text) {
    nanoseconds = settings::ParseDuration(text);
    if (!nanoseconds) throw Error(std::string(settings::kDurationHint));
  });
}

void Options::AddSize(const OptionSpec& spec, std::optional<int64_t>& bytes) {
  Add(spec, [&bytes](const std::string& text) {
    bytes = settings::ParseSize(text);
    if (!bytes) throw Error(std::string(settings::kSizeHint));
  });
}

void Options::AddFlag(const std::string& name, const std::string& help, bool& value) {
  app_.add_flag(name, value, help);
}

void Options::AddSwitch(const OptionSpec& spec,
                        const std::function<void(const std::string&)>& take) {
  Add(spec, [take](const std::string& text) { take(text.empty() ? "on" : text); });
  app_.get_option(spec.name)->expected(0, 1)->type_name(spec.value_name.empty() ? "[on|off]"
                                                                                : spec.value_name);
}

void Options::AddRepeatable(const OptionSpec& spec,
                            const std::function<void(const std::string&)>& take) {
  Add(spec, take);
  app_.get_option(spec.name)->trigger_on_parse();
}

void Options::SetExamples(const std::string& text) { app_.footer("Examples:\n" + text); }

Options Options::AddCommand(const std::string& name, const std::string& group,
                            const std::string& help, const std::function<void()>& run) {
  app_.require_subcommand(1);
  CLI::App* command = app_.add_subcommand(name, help);
  command->group(group)->footer("")->require_subcommand(0, 1)->callback(run);
  return Options(*command);
}

int RunProgram(const std::string& name, const std::string& description, int argc, char** argv,
               const std::function<void(Options)>& declare, const std::function<int()>& run) {
  try {
    CLI::App app(description, name);
    app.set_version_flag("--version", name + " " TAILFIN_VERSION, "Print the version and exit");
    app.get_formatter()->label("SUBCOMMAND", "COMMAND");
    declare(Options(app));
    const int status = ParseAndRun(app, argc, argv, run);
    FlushStandardOutput();
    return status;
  } catch (const std::exception& exception) {
    // fmt::print would throw if this cannot be written.
    fputs(fmt::format("{}: {}\n", name, exception.what()).c_str(), stderr);
    const auto* error = dynamic_cast<const Error*>(&exception);
    return static_cast<int>(error != nullptr ? error->status() : ExitStatus::kFailed);
  }
}

}  // namespace tailfin
