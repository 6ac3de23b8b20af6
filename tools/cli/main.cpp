#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <map>

#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

struct Entry {
  VerbInfo info;
  std::unique_ptr<Verb> verb;
};

std::multimap<std::pair<Group, int>, Entry>& Verbs() {
  static std::multimap<std::pair<Group, int>, Entry> verbs;
  return verbs;
}

constexpr std::array kGroupTitles{"Recording", "Reading", "Daemon"};

constexpr const char* kFirstSteps =
    "  tailfin attach 4242                          start recording a running process\n"
    "  tailfin dump 4242 --last 2m -o incident.jfr  save its last two minutes, alive or dead";

// Or a file or socket would take the place of one that is closed, and get what is meant for it.
// Writing still fails, and a command under `run` finds it closed.
void HoldClosedStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

int Main(int argc, char** argv) {
  HoldClosedStandardStreams();
  Verb* chosen = nullptr;
  const auto declare = [&](Options options) {
    for (const auto& [order, entry] : Verbs()) {
      Verb* const verb = entry.verb.get();
      verb->Declare(options.AddCommand(entry.info.name,
                                       kGroupTitles.at(static_cast<size_t>(entry.info.group)),
                                       entry.info.summary, [&chosen, verb] { chosen = verb; }));
    }
    options.SetExamples(kFirstSteps);
  };
  std::vector<std::string> words(argv, argv + argc);
  MarkCommandOfRun(words);
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  return RunProgram("tailfin", "A flight recorder for JVM and native Linux processes.",
                    static_cast<int>(arguments.size()), arguments.data(), declare,
                    [&] { return chosen->Run(); });
}

}  // namespace

void AddVerb(const VerbInfo& info, std::unique_ptr<Verb> verb) {
  Verbs().emplace(std::pair(info.group, info.rank), Entry{info, std::move(verb)});
}

// Unlike fmt::print it does not throw: a message that cannot be written must not cost a recording.
void Tell(const std::string& message) {
  fputs(fmt::format("tailfin: {}\n", message).c_str(), stderr);
}

}  // namespace tailfin::cli

int main(int argc, char** argv) { return tailfin::cli::Main(argc, argv); }
