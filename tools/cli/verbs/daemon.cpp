#include <fmt/format.h>

#include "common/base/text.hpp"
#include "common/retention/retention.hpp"
#include "format/export/json.hpp"
#include "format/model/time.hpp"
#include "tools/cli/daemon_client.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

control::Health TotalHealth(const control::Status& status) {
  control::Health total;
  for (const control::Health& user : status.health()) {
    total.set_processes(total.processes() + user.processes());
    total.set_events(total.events() + user.events());
    total.set_dropped(total.dropped() + user.dropped());
    total.set_written_bytes(total.written_bytes() + user.written_bytes());
    total.set_refused(total.refused() + user.refused());
    total.set_lag(std::max(total.lag(), user.lag()));
  }
  return total;
}

boost::json::array RulesJson(const control::Status& status) {
  const auto texts = [](const auto& items) {
    boost::json::array array;
    for (const std::string& item : items) array.emplace_back(exports::JsonText(item));
    return array;
  };
  boost::json::array rules;
  for (const control::Rule& rule : status.rules()) {
    rules.emplace_back(boost::json::object{{"selector", exports::JsonText(rule.selector())},
                                           {"settings", exports::JsonText(Trim(rule.options()))},
                                           {"source", rule.is_from_file() ? "file" : "command"},
                                           {"user", rule.owner()},
                                           {"matched", rule.matched()},
                                           {"recording", rule.recording()},
                                           {"names", texts(rule.names())},
                                           {"failures", rule.failures()},
                                           {"problems", texts(rule.problems())}});
  }
  return rules;
}

void PrintJson(const control::Status& status) {
  const control::Retention& limits = status.retention();
  const control::Health health = TotalHealth(status);
  const boost::json::object object{
      {"pid", status.pid()},
      {"repository", exports::JsonText(status.repository())},
      {"bytes", status.bytes()},
      {"budget", limits.budget()},
      {"keep", limits.keep()},
      {"rotate", limits.rotate()},
      {"chunkSize", limits.chunk_size()},
      {"minFree", limits.has_min_free() ? boost::json::value(limits.min_free()) : nullptr},
      {"version", exports::JsonText(status.version())},
      {"hostWide", status.is_host_wide()},
      {"samplesKernel", status.samples_kernel()},
      {"outdated", boost::json::array(status.outdated().begin(), status.outdated().end())},
      {"processes", health.processes()},
      {"events", health.events()},
      {"dropped", health.dropped()},
      {"written", health.written_bytes()},
      {"refused", health.refused()},
      {"lag", health.lag()},
      {"rules", RulesJson(status)}};
  fmt::print("{}\n", boost::json::serialize(object));
}

void PrintText(const control::Status& status) {
  const control::Retention& limits = status.retention();
  const control::Health health = TotalHealth(status);
  const auto row = [](std::string_view name, const std::string& text) {
    fmt::print("{:<12}{}\n", name, text);
  };
  row("Process", std::to_string(status.pid()));
  row("Repository", status.repository());
  row("On disk", FormatBytes(status.bytes()) + " of " + FormatBytes(limits.budget()));
  row("Keep", model::FormatDuration(limits.keep()));
  row("Rotate", model::FormatDuration(limits.rotate()) + " or " + FormatBytes(limits.chunk_size()));
  row("Min free",
      limits.has_min_free() ? FormatBytes(limits.min_free()) : "100 MiB, or 5% of a smaller disk");
  if (status.version().empty()) return;  // That daemon tells no more.
  row("Version", status.version() + (status.is_host_wide() ? ", host-wide" : ""));
  row("Started", model::FormatLocal(status.started(), 0));
  row("Recording", Counted(health.processes(), "process"));
  if (!status.outdated().empty()) {
    row("Outdated", fmt::format("{}: the agent is from an older version, so only samples from "
                                "outside are recorded; restart {}",
                                fmt::join(status.outdated(), ", "),
                                status.outdated().size() == 1 ? "the process" : "these processes"));
  }
  row("Stored", Counted(health.events(), "event") + " in " + FormatBytes(health.written_bytes()));
  row("Dropped", Counted(health.dropped(), "event"));
  row("Refused", Counted(health.refused(), "connection"));
  row("Lag", model::FormatDuration(health.lag()));
  for (const control::Rule& rule : status.rules()) {
    row("Rule", DescribeRule(rule));
    for (const std::string& problem : rule.problems()) row("", problem);
  }
}

class Daemon final : public Verb {
 public:
  void Declare(Options options) override {
    Options start = options.AddCommand(
        "start", "Commands", "Start the daemon, or change the limits of the one that runs",
        [this] { action_ = &Daemon::Start; });
    DeclareRetention(start, retention_);
    options.AddCommand("stop", "Commands",
                       "Stop the daemon; processes keep their events for the next one",
                       [this] { action_ = &Daemon::Stop; });
    options
        .AddCommand("status", "Commands", "Show the daemon's repository, limits, rules and health",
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
    std::vector<std::string> flags = RetentionFlags(retention_);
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
        DaemonClient::Connect() ? "; the host-wide one is left to `systemctl stop tailfind`" : ""));
  }

  void Status() const {
    std::optional<DaemonClient> client = DaemonClient::Connect();
    if (!client)
      throw Error(fmt::format("no daemon runs in {}; `tailfin daemon start` starts one", Home()));
    const control::Status status = client->Status();
    json_ ? PrintJson(status) : PrintText(status);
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
