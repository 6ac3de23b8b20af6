#include "tools/cli/targets.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "common/base/text.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/pattern.hpp"
#include "common/settings/settings.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// So many fit in one request.
constexpr size_t kStreamsAtOnce = 4000;

ProcessTraits TraitsOf(const control::Stream& stream) {
  return {static_cast<pid_t>(stream.pid()),
          static_cast<pid_t>(stream.parent()),
          stream.process_start(),
          stream.name(),
          stream.program().empty() ? stream.name() : stream.program(),
          {stream.cgroups().begin(), stream.cgroups().end()},
          stream.container()};
}

std::string ServiceOf(const control::Stream& stream) {
  return std::string(
      settings::FindLabel(settings::LoadLabels(stream.labels()), settings::kServiceLabel));
}

// The recordings may lack a process in the middle of a tree, or one that has been moved since its
// stream began. The rule that has chosen a stream, and /proc, know better.
std::vector<bool> ChooseStreams(const Selector& selector, const control::Reply& list) {
  std::map<std::string, std::vector<int>> by_boot;
  for (int at = 0; at < list.streams_size(); ++at) by_boot[list.streams(at).boot()].push_back(at);
  std::vector<bool> chosen(list.streams_size());
  const std::string text = selector.Format();
  for (const auto& [boot, indexes] : by_boot) {
    if (selector.root() != 0 && boot != ReadBootId()) continue;
    std::vector<ProcessTraits> processes;
    for (const int at : indexes) processes.push_back(TraitsOf(list.streams(at)));
    if (boot == ReadBootId()) std::ranges::move(ListProcesses(), std::back_inserter(processes));
    const std::vector<bool> fits = selector.Choose(processes);
    std::set<std::pair<pid_t, uint64_t>> running;
    for (size_t at = indexes.size(); at < processes.size(); ++at) {
      if (fits[at]) running.emplace(processes[at].pid, processes[at].start_time);
    }
    for (size_t at = 0; at < indexes.size(); ++at) {
      const control::Stream& stream = list.streams(indexes[at]);
      chosen[indexes[at]] =
          fits[at] || std::ranges::count(stream.rules(), text) != 0 ||
          (IsLive(stream) && running.contains({processes[at].pid, processes[at].start_time}));
    }
  }
  return chosen;
}

}  // namespace

bool IsNumber(const std::string& word) {
  return !Trim(word).empty() && word.find_first_not_of("0123456789 \t\r") == std::string::npos;
}

std::string DescribeRule(const control::Rule& rule) {
  std::vector<std::string> names;
  for (const std::string& name : rule.names()) names.push_back(Printable(name));
  std::string text = fmt::format("{}{}{} ({}): ", Printable(rule.selector()),
                                 rule.options().empty() ? "" : " ", Printable(Trim(rule.options())),
                                 rule.is_from_file() ? "in daemon.toml" : "by `tailfin attach`");
  if (rule.matched() == 0) return text + "has matched no process yet";
  text += fmt::format("has matched {}, and records {}", Counted(rule.matched(), "process"),
                      rule.recording());
  if (!names.empty()) text += fmt::format(" ({})", fmt::join(names, ", "));
  return rule.failures() == 0 ? text : text + "; " + Counted(rule.failures(), "problem");
}

void Targets::Declare(Options& options) {
  options.Add({"PID", "", "The ids of processes, unless a selector chooses them"}, words_);
  DeclareSelectors(options);
}

void Targets::DeclareSelectors(Options& options, bool with_service) {
  const auto add = [&](Selector::Part part, const char* value, const char* help) {
    options.Add({fmt::format("--{}", Selector::kPartNames.at(part)), value, help},
                [this, part](const std::string& text) { selector_.Set(part, text); });
  };
  add(Selector::kTree, "PID", "This process and its descendants");
  add(Selector::kUnit, "NAME", "The processes of a systemd unit, as in 'shop*.service'");
  add(Selector::kCgroup, "PATH", "Those in a control group, or below it");
  add(Selector::kContainer, "ID", "Those in a container; the start of its id will do");
  add(Selector::kName, "PATTERN", "By program, main class, jar or script, with their descendants");
  if (!with_service) return;
  options.Add({"--service", "NAME", "Those recorded with --label service=NAME"},
              [this](const std::string& text) {
                service_ = Trim(text);
                if (service_.empty()) throw Error("give a name; `tailfin ls` shows them");
              });
}

void Targets::AddPids(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    try {
      // `pgrep` gives a line for each, and with -d, commas.
      for (std::string_view rest = word; !Trim(rest).empty() || rest.size() == word.size();) {
        rest = Trim(rest);
        const size_t end = std::min(rest.find_first_of(", \t\r\n"), rest.size());
        const pid_t pid = ParsePid(std::string(rest.substr(0, end)));
        if (std::ranges::count(pids_, pid) == 0) pids_.push_back(pid);
        rest.remove_prefix(std::min(end + 1, rest.size()));
      }
    } catch (const Error& error) {
      throw Error(fmt::format("PID '{}': {}", Printable(word), error.what()), ExitStatus::kUsage);
    }
  }
}

void Targets::Check(bool may_be_empty) {
  AddPids(std::exchange(words_, {}));
  if (!pids_.empty() && has_selector())
    throw Error("give either the ids of processes or a selector, not both", ExitStatus::kUsage);
  if (empty() && !may_be_empty) {
    throw Error("PID is required, or a selector such as --tree, --unit or --name; see --help",
                ExitStatus::kUsage);
  }
}

std::string Targets::Format() const {
  if (!has_selector()) return fmt::format("{}", fmt::join(pids_, " "));
  const std::string service = service_.empty() ? "" : settings::FormatOption("service", service_);
  return Printable(Trim(service + selector_.Format()));
}

DaemonClient Targets::Connect() const {
  DaemonClient daemon = ConnectToHolderOf(pids_.empty() ? selector_.root() : pids_[0]);
  if (has_selector() && daemon.daemon_pid() == 0) {
    throw Error(
        "the daemon runs outside this pid namespace, where processes have other ids; run "
        "tailfin there");
  }
  return daemon;
}

std::vector<control::Stream> Targets::Choose(const control::Reply& list, bool must_exist) const {
  std::vector<bool> chosen(list.streams_size(), true);
  if (!selector_.empty()) chosen = ChooseStreams(selector_, list);
  // Of the processes that have had one id, only the last counts.
  std::map<pid_t, const control::Stream*> newest;
  for (const control::Stream& stream : list.streams())
    newest[static_cast<pid_t>(stream.pid())] = &stream;
  std::vector<control::Stream> streams;
  for (int at = 0; at < list.streams_size(); ++at) {
    const control::Stream& stream = list.streams(at);
    const auto pid = static_cast<pid_t>(stream.pid());
    const bool is_named = std::ranges::count(pids_, pid) != 0 &&
                          newest[pid]->process_start() == stream.process_start() &&
                          newest[pid]->boot() == stream.boot();
    const std::string service = ServiceOf(stream);
    if (chosen[at] && (pids_.empty() || is_named) &&
        (service_.empty() || (!service.empty() && settings::MatchesPattern(service_, service)))) {
      streams.push_back(stream);
    }
  }
  for (const pid_t pid : pids_) {
    if (must_exist && !newest.contains(pid)) {
      throw Error(fmt::format("process {} has no recording; `tailfin ls` shows which have", pid));
    }
  }
  if (!streams.empty() || !must_exist) return streams;
  std::vector<ProcessTraits> known;
  std::vector<std::string> services;
  for (const control::Stream& stream : list.streams()) {
    known.push_back(TraitsOf(stream));
    if (const std::string service = ServiceOf(stream); !service.empty())
      services.push_back(service);
  }
  const bool runs = is_standing() && !ListRunning(false).empty();
  throw Error(fmt::format(
      "no recording matches {}{}", Format(),
      runs ? fmt::format("; `tailfin attach {}` begins one", Format())
           : (service_.empty() ? selector_.SuggestNear(known) : SuggestNames(service_, services)) +
                 "; `tailfin ls` shows what there is"));
}

std::vector<pid_t> Targets::ListRecorded(DaemonClient& daemon, bool with_detached,
                                         bool must_exist) const {
  if (!has_selector()) return pids_;
  std::vector<pid_t> pids;
  for (const control::Stream& stream : Choose(daemon.List(), must_exist)) {
    const auto pid = static_cast<pid_t>(stream.pid());
    const bool counts =
        IsLive(stream) || (with_detached && stream.state() == control::Stream::DETACHED);
    if (counts && std::ranges::count(pids, pid) == 0) pids.push_back(pid);
  }
  if (pids.empty() && must_exist) {
    throw Error(
        fmt::format("no process that matches {0} is being recorded; `tailfin dump {0} -o FILE` "
                    "saves their past",
                    Format()));
  }
  return pids;
}

std::vector<pid_t> Targets::ListRunning(bool must_exist) const {
  if (!has_selector()) return pids_;
  if (!service_.empty()) {
    DaemonClient daemon = Connect();
    return ListRecorded(daemon, true, must_exist);
  }
  const std::vector<ProcessTraits> processes = ListProcesses();
  const std::vector<bool> chosen = selector_.Choose(processes);
  std::vector<pid_t> pids;
  size_t foreign = 0;
  for (size_t at = 0; at < processes.size(); ++at) {
    if (!chosen[at]) continue;
    const bool is_ours = geteuid() == 0 || MayInspect(geteuid(), processes[at].pid);
    is_ours ? pids.push_back(processes[at].pid) : static_cast<void>(++foreign);
  }
  const std::string of_others =
      fmt::format("{} of other users, which only root may read", Counted(foreign, "process"));
  if (!pids.empty() && foreign != 0) Tell(fmt::format("{} also matches {}", Format(), of_others));
  if (!pids.empty() || !must_exist) return pids;
  if (foreign != 0) throw Error(fmt::format("{} matches only {}", Format(), of_others));
  if (selector_.root() != 0 && !ProcessTraits::Read(selector_.root()))
    throw Error(fmt::format("there is no process {}; `ps` shows the ids", selector_.root()));
  throw Error(fmt::format("no process matches {}{}", Format(), selector_.SuggestNear(processes)));
}

control::Reply Targets::Flush(DaemonClient& daemon, bool dumps_threads, bool must_exist) const {
  if (empty() || only_pid() != 0)
    return dumps_threads ? daemon.FlushWithThreads(only_pid()) : daemon.Flush(only_pid());
  const std::vector<control::Stream> streams = Choose(daemon.List(), must_exist);
  control::Reply all;
  for (size_t first = 0; first < streams.size(); first += kStreamsAtOnce) {
    control::Request request;
    request.mutable_flush()->set_dump_threads(dumps_threads);
    for (size_t at = first; at < std::min(first + kStreamsAtOnce, streams.size()); ++at)
      request.mutable_flush()->add_streams(streams[at].id());
    all.MergeFrom(daemon.Call(request));
  }
  return all;
}

bool Targets::ChangeRule(DaemonClient& daemon, const std::string& settings) const {
  if (!is_standing()) return false;
  control::Request request;
  request.mutable_change_rule()->set_selector(selector_.Format());
  request.mutable_change_rule()->set_options(settings);
  return !std::ranges::all_of(daemon.Call(request).rules(), &control::Rule::is_from_file);
}

int Targets::ForEach(const std::vector<pid_t>& pids, const std::function<void(pid_t)>& act) const {
  int status = 0;
  for (const pid_t pid : pids) {
    try {
      act(pid);
    } catch (const Error& error) {
      if (only_pid() != 0 || error.status() == ExitStatus::kUsage) throw;
      if (has_selector() && !ProcessTraits::Read(pid)) continue;
      Tell(error.what());
      status = static_cast<int>(error.status());
    }
  }
  return status;
}

}  // namespace tailfin::cli
