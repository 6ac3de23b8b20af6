#include <fmt/core.h>

#include "common/base/text.hpp"
#include "common/settings/settings.hpp"
#include "tools/cli/agent_control.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Trigger final : public Verb {
 public:
  void Declare(Options options) override {
    DeclarePid(options, pid_);
    options.Add({"CONDITION", "", "In quotes; without one, the triggers are listed"}, words_);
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
    std::string condition;
    for (const std::string& word : words_) condition += (condition.empty() ? "" : " ") + word;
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
    if (removes_ && !IsArmed(trigger)) {
      throw Error(
          fmt::format("process {0} has no such trigger; `tailfin trigger {0}` lists them", pid_));
    }
    Set(settings::FormatTrigger(trigger));
    if (!removes_) Tell(fmt::format("armed: {}", Printable(settings::FormatTrigger(trigger))));
    return 0;
  }

 private:
  void Take(const std::string& name, const std::string& value) {
    settings::Trigger scratch;
    const std::string hint = settings::SetTriggerOption(name.substr(2), value, scratch);
    if (!hint.empty()) throw Error(hint);
    options_ += fmt::format(" {} {}", name, value);
  }

  int Set(const std::string& text) const {
    DaemonClient daemon = ConnectToHolderOf(pid_);
    ChangeSettings(daemon, pid_, control::Configure::SET, settings::FormatOption("trigger", text));
    return 0;
  }

  control::Stream Find() const {
    const control::Reply reply = ConnectToHolderOf(pid_).List(pid_);
    for (const control::Stream& stream : reply.streams()) {
      if (stream.pid() == static_cast<uint32_t>(pid_) &&
          stream.state() != control::Stream::EXITED) {
        return stream;
      }
    }
    throw Error(
        fmt::format("process {0} is not being recorded; `tailfin attach {0}` begins", pid_));
  }

  bool IsArmed(const settings::Trigger& trigger) const {
    settings::Settings settings;
    settings::ApplyOptions(Find().settings(), settings);
    return std::ranges::any_of(settings.triggers,
                               [&](const auto& armed) { return armed.HasSameCondition(trigger); });
  }

  int List() const {
    const control::Stream stream = Find();
    if (stream.triggers().empty()) {
      Tell(fmt::format("process {} has no trigger; see `tailfin trigger --help`", pid_));
      return 0;
    }
    fmt::print("{:>8}  TRIGGER\n", "FIRED");
    for (const control::Trigger& trigger : stream.triggers()) {
      fmt::print("{:>8}  {}\n", trigger.fired(), Printable(trigger.text()));
    }
    return 0;
  }

  pid_t pid_ = 0;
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
