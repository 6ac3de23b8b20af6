#include <fmt/core.h>

#include "common/base/text.hpp"
#include "tools/cli/agent_control.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class DetachVerb final : public Verb {
 public:
  void Declare(Options options) override {
    targets_.Declare(options);
    options.SetExamples(
        "  tailfin detach 4242\n"
        "  tailfin detach --unit postgresql   also ends the rule that `attach` has made");
  }

  int Run() override {
    targets_.Check();
    DaemonClient daemon = targets_.Connect();
    if (!targets_.has_selector()) return DetachEach(daemon, targets_.ListRecorded(daemon));

    const std::vector<control::Stream> streams = targets_.Choose(daemon.List(), false);
    const std::vector<pid_t> pids = targets_.ListRecorded(daemon, false, false);
    control::Request request;
    request.mutable_remove_rule()->set_selector(targets_.selector().Format());
    const bool has_rule = targets_.is_standing() && !daemon.Call(request).rules().empty();
    if (!has_rule && streams.empty()) targets_.Choose(daemon.List());  // It says what is near.
    const int status = DetachEach(daemon, pids);
    const control::Status after = daemon.Status();
    for (const control::Rule& rule : after.rules()) {
      const auto has_chosen = [&](const control::Stream& stream) {
        return IsLive(stream) && std::ranges::count(stream.rules(), rule.selector()) != 0;
      };
      if (std::ranges::none_of(streams, has_chosen)) continue;
      const std::string selector = Printable(rule.selector());
      Tell(fmt::format("the rule {} still records processes that start later; {}", selector,
                       rule.is_from_file() ? "it is in daemon.toml"
                                           : fmt::format("`tailfin detach {}` ends it", selector)));
    }
    return status;
  }

 private:
  int DetachEach(DaemonClient& daemon, const std::vector<pid_t>& pids) const {
    return targets_.ForEach(pids, [&](pid_t pid) { Detach(daemon, pid); });
  }

  Targets targets_;
};

const Registration<DetachVerb> kDetach(
    {"detach", Group::kRecording, 50,
     "Stop recording processes; what they recorded can still be dumped"});

}  // namespace
}  // namespace tailfin::cli
