#include <fmt/core.h>

#include <array>
#include <map>

#include "tools/cli/jdk_events.hpp"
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

int Main(int argc, char** argv) {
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
  BindJdkEventsValue(words);
  for (size_t index = 0; index < words.size(); ++index) argv[index] = words[index].data();
  return RunProgram("tailfin", "A flight recorder for JVM and native Linux processes.",
                    static_cast<int>(words.size()), argv, declare, [&] { return chosen->Run(); });
}

}  // namespace

void AddVerb(const VerbInfo& info, std::unique_ptr<Verb> verb) {
  Verbs().emplace(std::pair(info.group, info.rank), Entry{info, std::move(verb)});
}

void Tell(const std::string& message) { fmt::print(stderr, "tailfin: {}\n", message); }

}  // namespace tailfin::cli

int main(int argc, char** argv) { return tailfin::cli::Main(argc, argv); }
