#include <fmt/core.h>

#include "daemon/retention.hpp"
#include "format/base/text.hpp"
#include "format/export/cells.hpp"
#include "tools/cli/daemon_client.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Daemon final : public Verb {
 public:
  void Declare(Options options) override {
    Options start = options.AddCommand(
        "start", "Commands", "Start the daemon, or change the limits of the one that runs",
        [this] { action_ = &Daemon::Start; });
    daemon::DeclareRetention(start, retention_);
    options.AddCommand("stop", "Commands",
                       "Stop the daemon; processes keep their events for the next one",
                       [this] { action_ = &Daemon::Stop; });
    options
        .AddCommand("status", "Commands", "Show the daemon's process, repository and limits",
                    [this] { action_ = &Daemon::Status; })
        .AddFlag("--json", "Print one JSON object", json_);
  }

  int Run() override {
    (this->*action_)();
    return 0;
  }

 private:
  void Start() const {
    const bool was_running = DaemonClient::ConnectTo(Home()).has_value();
    std::vector<std::string> flags = daemon::RetentionFlags(retention_);
    flags.emplace_back("--resume");
    control::Request request;
    *request.mutable_retain() = retention_;
    const control::Status status = DaemonClient::StartOwn(flags).Call(request).status();
    Tell(fmt::format("the daemon {} as process {}, and keeps {} or {} in {}",
                     was_running ? "runs already" : "runs", status.pid(),
                     FormatBytes(status.retention().budget()),
                     model::FormatDuration(status.retention().keep()), status.repository()));
  }

  void Stop() const {
    if (std::optional<DaemonClient> own = DaemonClient::ConnectTo(Home())) return own->Stop();
    Tell(fmt::format(
        "no daemon runs in {}{}", Home(),
        DaemonClient::Connect() ? "; the host-wide one is left to `systemctl stop tailfin`" : ""));
  }

  void Status() const {
    std::optional<DaemonClient> client = DaemonClient::Connect();
    if (!client)
      throw Error(fmt::format("no daemon runs in {}; `tailfin daemon start` starts one", Home()));
    control::Request request;
    request.mutable_status();
    const control::Status status = client->Call(request).status();
    const control::Retention& limits = status.retention();
    if (json_) {
      fmt::print(
          R"({{"pid":{},"repository":{},"bytes":{},"budget":{},"keep":{},"rotate":{},"chunkSize":{}}})"
          "\n",
          status.pid(), exports::JsonString(status.repository()), status.bytes(), limits.budget(),
          limits.keep(), limits.rotate(), limits.chunk_size());
      return;
    }
    fmt::print(
        "Process     {}\nRepository  {}\nOn disk     {} of {}\nKeep        {}\nRotate      {} or "
        "{}\n",
        status.pid(), status.repository(), FormatBytes(status.bytes()),
        FormatBytes(limits.budget()), model::FormatDuration(limits.keep()),
        model::FormatDuration(limits.rotate()), FormatBytes(limits.chunk_size()));
  }

  void (Daemon::*action_)() const = &Daemon::Status;
  control::Retention retention_;
  bool json_ = false;
};

const Registration<Daemon> kDaemon(
    {"daemon", Group::kDaemon, 10,
     "Start, stop or inspect the daemon, which other commands start by themselves"});

}  // namespace
}  // namespace tailfin::cli
