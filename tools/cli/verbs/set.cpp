#include "tools/cli/agent_control.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/thread_match.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Set final : public Verb {
 public:
  void Declare(Options options) override {
    DeclarePid(options, pid_);
    DeclareSettings(options, settings_);
    options.SetExamples("  tailfin set 4242 --cpu 1ms --events 'app.*'");
  }

  int Run() override {
    if (settings_.empty())
      throw Error("no setting is given; see `tailfin set --help`", ExitStatus::kUsage);
    DaemonClient daemon = ConnectToHolderOf(pid_);
    ChangeSettings(daemon, pid_, control::Configure::SET, settings_);
    CheckThreadsFromOutside(daemon, pid_, settings_);
    return 0;
  }

 private:
  pid_t pid_ = 0;
  std::string settings_;
};

const Registration<Set> kSet({"set", Group::kRecording, 40,
                              "Change the settings of a process that is being recorded"});

}  // namespace
}  // namespace tailfin::cli
