#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "tests/scenario/packaging/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

// The options in a help text or a man page, without the punctuation around them.
std::set<std::string> OptionsIn(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return isalnum(c) == 0 && c != '-'; }, ' ');
  return WordsFrom(text, "--");
}

using Manual = Packaging;

TEST_F(Manual, EachCommandHasAPageWithAllItsOptions) {
  const std::string pages = Install("packaging") + "/share/man";
  std::vector<Words> commands{{"tailfind"}, {"tailfin"}};
  for (size_t i = 0; i < commands.size(); ++i) {
    const Words command = commands[i];
    std::string page = command[0];
    Words help_command{BuildPath("bin/" + page)};
    for (const std::string& word : std::span(command).subspan(1)) {
      page += '-' + word;
      help_command.push_back(word);
    }
    SCOPED_TRACE(page);
    const std::string help = Must(help_command + Words{"--help"});
    const Outcome shown =
        RunCommand({"man", "--warnings=w", "-M", pages, page}, {"LC_ALL=C.UTF-8", "MANWIDTH=100"});
    ASSERT_EQ(shown.status, 0) << shown;
    EXPECT_EQ(shown.err, "");
    EXPECT_THAT(OptionsIn(shown.out), IsSupersetOf(OptionsIn(help)));

    // In a help text, only commands are lower-case words that stand two columns in, alone.
    if (help.find("[OPTIONS] COMMAND\n") == std::string::npos) continue;
    std::istringstream lines(help);
    for (std::string line; std::getline(lines, line);) {
      const size_t end = line.find(' ', 2);
      if (line.starts_with("  ") && islower(line[2]) != 0 && end == line.find("  ", 2)) {
        commands.push_back(command + Words{line.substr(2, end - 2)});
      }
    }
  }
  EXPECT_THAT(commands,
              IsSupersetOf({Words{"tailfin", "dump"}, Words{"tailfin", "daemon", "stop"}}));
}

class Completion : public Packaging {
 protected:
  struct Case {
    std::string typed;
    std::string completed;  // The last word, after a tab.
  };

  Completion() { ReplaceFile(Path("incident.tfin"), ""); }

  std::vector<Case> Cases() const {
    const std::string pid = process_.pid_text();
    return {{"tailfin att", "attach"},
            {"tailfin daemon stat", "status"},
            {"tailfin daemon start --bud", "--budget"},
            {"tailfind --chunk", "--chunk-size"},
            {"tailfin attach 1 --on-full w", "wait"},
            {"tailfin attach 1 --on-full=d", "--on-full=drop"},
            {"tailfin attach --cpu 1ms " + pid, pid},
            {"tailfin view hot-m", "hot-methods"},
            {"tailfin view hot-methods --limit 3 inc", "incident.tfin"},
            {"tailfin diff a.tfin inc", "incident.tfin"},
            {"tailfin dump 1 --output=inc", "--output=incident.tfin"},
            {"tailfin dump 1 --last inc", "inc"},
            {"tailfin run --leaks tailfin summ", "summary"},
            {"tailfin run --cpu=1ms -- tailfin ls --js", "--json"}};
  }

  Words ShellEnvironment() const {
    return {"PATH=" + BuildPath("bin") + ":/usr/bin:/bin", "HOME=" + Path(""), "TERM=dumb",
            "XDG_DATA_DIRS=" + share_, "LC_ALL=C.UTF-8"};
  }

  // Types each case and a tab on a terminal, and then has the shell note the last word.
  void TypeInto(const std::string& shell, const std::string& setup) const {
    std::string keys = fmt::format("cd {}; {}\n", Path(""), setup);
    keys += R"(note() { printf '%s\n' "${@: -1}" >>noted; })"
            "\n";
    std::string expected;
    for (const Case& each : Cases()) {
      keys += each.typed + "\t\001note \n";
      expected += each.completed + '\n';
    }
    Child terminal({"script", "-qec", shell, "/dev/null"}, ShellEnvironment());
    terminal.WriteLine(keys + "echo fini''shed");
    std::string screen;
    while (screen.find("finished") == std::string::npos) screen += terminal.ReadLine() + '\n';
    terminal.WriteLine("exit");
    terminal.Finish();
    EXPECT_EQ(ReadWholeFile(Path("noted")).value_or(""), expected) << screen;
  }

  const std::string share_ = Install("packaging") + "/share";
  const Child process_{{"cat"}};
};

TEST_F(Completion, WorksInBash) {
  TypeInto("bash --norc", ". /usr/share/bash-completion/bash_completion");
}

TEST_F(Completion, WorksInZsh) {
  TypeInto("zsh -f", fmt::format("fpath+={}/zsh/site-functions; autoload compinit; compinit -uD; "
                                 "bindkey -e",
                                 share_));
}

TEST_F(Completion, WorksInFish) {
  // Where nothing is offered, what was typed stays.
  const std::string script = R"(cd; for line in $argv
    set offers (complete -C $line | string split -f1 \t | sort -V) (string split ' ' -- $line)[-1]
    echo $offers[1]
  end)";
  Words command{"fish", "-c", script};
  std::string expected;
  for (const Case& each : Cases()) {
    command.push_back(each.typed);
    expected += each.completed + '\n';
  }
  EXPECT_EQ(Must(command, ShellEnvironment()), expected);
}

TEST_F(Completion, AProcessIsOfferedWithItsNameAsPlainText) {
  std::filesystem::copy_file("/bin/cat", Path("a\nb\x1b"));
  Child odd({Path("a\nb\x1b")});
  ASSERT_EQ(odd.Ask("running"), "running");
  EXPECT_THAT(MustRun({"--complete", "attach", ""}),
              HasSubstr('\n' + odd.pid_text() + "\ta\\nb\\x1b\n"));
}

}  // namespace
}  // namespace tailfin::testing
