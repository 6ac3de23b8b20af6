#include <fmt/core.h>

#include "common/base/text.hpp"
#include "common/settings/settings.hpp"
#include "tools/cli/agent_control.hpp"
#include "tools/cli/attaching.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Trigger final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"PID", "", "The ids of processes, unless a selector chooses them"}, first_word_);
    options.Add({"CONDITION", "", "In quotes; without one, the triggers are listed"}, words_);
    targets_.DeclareSelectors(options);
    for (const OptionSpec& spec : std::initializer_list<OptionSpec>{
             {"--before", "DURATION", "How much history a snapshot keeps (default 30s)"},
             {"--after", "DURATION", "How long it goes on (default 5s)"},
             {"--cooldown", "DURATION",
              "Fire at most this often (default 5m; 0 for suspend, resume)"},
             {"--skip", "N", "Let the condition pass this many times first"},
             {"--limit", "N", "Fire at most this many times"}}) {
      options.Add(spec, [this, name = spec.name](const std::string& value) { Take(name, value); });
    }
    options.AddRepeatable(
        {"--do", "ACTION,...",
         "snapshot (the default), stack, threads, heap, holders, suspend or resume"},
        [this](const std::string& value) { actions_ += (actions_.empty() ? "" : ",") + value; });
    options.AddFlag("--remove", "Remove the trigger with this condition, or else all", removes_);
    options.SetExamples(
        "  tailfin trigger 4242 'Svc.handle > 50ms'             even while the call still hangs\n"
        "  tailfin trigger 4242 'Svc.handle throws' --limit 3   also: enters, returns\n"
        "  tailfin trigger 4242 'calls(Svc.retry) > 10000'      or 10000/s\n"
        "  tailfin trigger 4242 'event app.Timeout' --do stack\n"
        "  tailfin trigger 4242 'cpu > 80%' --do snapshot,threads\n"
        "  tailfin trigger 4242 'rss > 2G' --do heap\n"
        "  tailfin trigger 4242 'heap > 90%' --do snapshot,holders\n"
        "  tailfin trigger 4242 deadlock");
  }

  int Run() override {
    if (!first_word_.empty()) words_.insert(words_.begin(), first_word_);
    auto word = std::ranges::find_if_not(words_, IsNumber);
    if (word == words_.begin() && !words_.empty() && !targets_.has_selector()) ++word;
    targets_.AddPids({words_.begin(), word});
    targets_.Check();
    std::string condition;
    for (; word != words_.end(); ++word) condition += (condition.empty() ? "" : " ") + *word;
    if (condition.empty() && (!options_.empty() || !actions_.empty())) {
      throw Error("give a condition; see `tailfin trigger --help`", ExitStatus::kUsage);
    }
    if (condition.empty()) return removes_ ? Set("off") : List();
    if (removes_) actions_ = "off";
    if (!actions_.empty()) options_ += " --do " + actions_;
    settings::Trigger trigger;
    if (const std::string hint = settings::ParseTrigger(condition + options_, trigger);
        !hint.empty()) {
      throw Error(fmt::format("'{}': {}", Printable(condition), hint), ExitStatus::kUsage);
    }
    if (removes_ && targets_.only_pid() != 0 && !IsArmed(trigger)) {
      throw Error(fmt::format("process {0} has no such trigger; `tailfin trigger {0}` lists them",
                              targets_.only_pid()));
    }
    const int status = Set(settings::FormatTrigger(trigger));
    if (!removes_ && status == 0)
      Tell(fmt::format("armed: {}", Printable(settings::FormatTrigger(trigger))));
    return status;
  }

 private:
  void Take(const std::string& name, const std::string& value) {
    settings::Trigger scratch;
    const std::string hint = settings::SetTriggerOption(name.substr(2), value, scratch);
    if (!hint.empty()) throw Error(hint);
    options_ += fmt::format(" {} {}", name, value);
  }

  int Set(const std::string& text) const {
    DaemonClient daemon = targets_.Connect();
    const std::string option = settings::FormatOption("trigger", text);
    const bool has_rule = targets_.ChangeRule(daemon, option);
    return targets_.ForEach(targets_.ListRecorded(daemon, false, !has_rule),
                            [&](pid_t pid) { Reconfigure(daemon, pid, option); });
  }

  static control::Stream Find(DaemonClient& daemon, pid_t pid) {
    control::Stream stream = FindStream(daemon, pid);
    if (stream.state() != control::Stream::EXITED) return stream;
    throw Error(fmt::format("process {0} is not being recorded; `tailfin attach {0}` begins", pid));
  }

  bool IsArmed(const settings::Trigger& trigger) const {
    DaemonClient daemon = targets_.Connect();
    settings::Settings settings;
    settings::ApplyOptions(Find(daemon, targets_.only_pid()).settings(), settings);
    return std::ranges::any_of(settings.triggers,
                               [&](const auto& armed) { return armed.HasSameCondition(trigger); });
  }

  int List() const {
    DaemonClient daemon = targets_.Connect();
    const auto column = [&](const auto& pid) {
      return targets_.only_pid() != 0 ? "" : fmt::format("{:>8}  ", pid);
    };
    std::string rows;
    const int status = targets_.ForEach(targets_.ListRecorded(daemon), [&](pid_t pid) {
      const control::Stream stream = Find(daemon, pid);
      for (const control::Trigger& trigger : stream.triggers())
        rows +=
            fmt::format("{}{:>8}  {}\n", column(pid), trigger.fired(), Printable(trigger.text()));
    });
    if (rows.empty()) {
      Tell(fmt::format("{}{} has no trigger; see `tailfin trigger --help`",
                       targets_.only_pid() != 0 ? "process " : "", targets_.Format()));
    } else {
      fmt::print("{}{:>8}  TRIGGER\n{}", column("PID"), "FIRED", rows);
    }
    return status;
  }

  Targets targets_;
  std::string first_word_;
  std::vector<std::string> words_;
  std::string options_;
  std::string actions_;
  bool removes_ = false;
};

const Registration<Trigger> kTrigger(
    {"trigger", Group::kRecording, 45,
     "Take a snapshot, or do something else, when a condition holds"});

}  // namespace
}  // namespace tailfin::cli
