#include "tools/cli/daemon_client.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Rm final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"SNAPSHOT", "", "An id from `tailfin ls`, such as s1", true}, ids_);
  }

  int Run() override {
    std::vector<control::Request> requests;
    for (const std::string& id : ids_) {
      const std::optional<uint64_t> number = ParseSnapshotId(id);
      if (!number) {
        throw Error("'" + id + "' is no snapshot; give an id from `tailfin ls`, such as s1",
                    ExitStatus::kUsage);
      }
      requests.emplace_back().set_remove_snapshot(*number);
    }
    DaemonClient daemon = DaemonClient::ConnectOrStart();
    for (const control::Request& request : requests) daemon.Call(request);
    return 0;
  }

 private:
  std::vector<std::string> ids_;
};

const Registration<Rm> kRm({"rm", Group::kRecording, 65, "Delete snapshots"});

}  // namespace
}  // namespace tailfin::cli
