#include "tools/cli/attaching.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/thread_match.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Set final : public Verb {
 public:
  void Declare(Options options) override {
    targets_.Declare(options);
    DeclareSettings(options, settings_);
    options.SetExamples(
        "  tailfin set 4242 --cpu 1ms --events 'app.*'\n"
        "  tailfin set --service shop --lock 10ms");
  }

  int Run() override {
    targets_.Check();
    if (settings_.empty())
      throw Error("no setting is given; see `tailfin set --help`", ExitStatus::kUsage);
    DaemonClient daemon = targets_.Connect();
    const bool has_rule = targets_.ChangeRule(daemon, settings_);
    return targets_.ForEach(targets_.ListRecorded(daemon, false, !has_rule), [&](pid_t pid) {
      Reconfigure(daemon, pid, settings_);
      CheckThreadsFromOutside(daemon, pid, settings_);
    });
  }

 private:
  Targets targets_;
  std::string settings_;
};

const Registration<Set> kSet({"set", Group::kRecording, 40,
                              "Change the settings of processes that are being recorded"});

}  // namespace
}  // namespace tailfin::cli
