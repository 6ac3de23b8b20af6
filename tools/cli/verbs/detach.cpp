#include "tools/cli/agent_control.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class DetachVerb final : public Verb {
 public:
  void Declare(Options options) override { DeclarePid(options, pid_); }

  int Run() override {
    DaemonClient daemon = ConnectToHolderOf(pid_);
    Detach(daemon, pid_);
    return 0;
  }

 private:
  pid_t pid_ = 0;
};

const Registration<DetachVerb> kDetach(
    {"detach", Group::kRecording, 50,
     "Stop recording a process; what it recorded can still be dumped"});

}  // namespace
}  // namespace tailfin::cli
