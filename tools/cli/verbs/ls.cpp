#include <fmt/format.h>

#include <map>
#include <set>

#include "common/base/text.hpp"
#include "common/settings/labels.hpp"
#include "common/settings/units.hpp"
#include "format/export/json.hpp"
#include "format/wire/link.hpp"
#include "tools/cli/daemon_client.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

namespace json = boost::json;
using exports::JsonText;

// A process that has run several programs shows as the last, with the totals of all.
std::vector<control::Stream> ByProcess(const std::vector<control::Stream>& streams) {
  std::vector<control::Stream> processes;
  std::map<std::tuple<std::string, uint32_t, uint64_t>, size_t> index;
  for (control::Stream stream : streams) {
    const auto [entry, is_new] =
        index.try_emplace({stream.boot(), stream.pid(), stream.process_start()}, processes.size());
    if (is_new) {
      processes.push_back(std::move(stream));
      continue;
    }
    control::Stream& earlier = processes[entry->second];
    stream.set_began(earlier.began());
    stream.set_bytes(stream.bytes() + earlier.bytes());
    stream.set_events(stream.events() + earlier.events());
    stream.set_dropped(stream.dropped() + earlier.dropped());
    earlier = std::move(stream);
  }
  return processes;
}

std::string StateName(const control::Stream& process) {
  return Lowercase(control::Stream::State_Name(process.state()));
}

// Nothing is in a process that has ended.
std::string_view LevelName(const control::Stream& process) {
  constexpr std::array<std::string_view, 4> kNames{"outside", "passive", "sampling", "full"};
  const bool is_known =
      process.state() != control::Stream::EXITED && process.level() < kNames.size();
  return is_known ? kNames[process.level()] : "";
}

using Snapshots = google::protobuf::RepeatedPtrField<control::Snapshot>;

std::string StateName(const control::Thread& thread) {
  return Lowercase(control::Thread::State_Name(thread.state()));
}

template <class Items, class Convert>
json::array JsonArray(const Items& items, const Convert& convert) {
  json::array array;
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

json::object ThreadJson(const control::Thread& thread) {
  return {{"tid", thread.os_id()},
          {"javaId", thread.java_id()},
          {"name", JsonText(thread.name())},
          {"state", StateName(thread)},
          {"openCalls", thread.open_calls()}};
}

json::object TriggerJson(const control::Trigger& trigger) {
  return {{"trigger", JsonText(trigger.text())}, {"fired", trigger.fired()}};
}

json::object SnapshotJson(const control::Snapshot& snapshot) {
  return {{"id", fmt::format("s{}", snapshot.number())}, {"pid", snapshot.stream().pid()},
          {"name", JsonText(snapshot.stream().name())},  {"reason", JsonText(snapshot.reason())},
          {"time", model::FormatUtc(snapshot.time())},   {"complete", snapshot.is_complete()},
          {"bytes", snapshot.stream().bytes()}};
}

json::object ProcessJson(const control::Stream& process, bool with_threads) {
  const std::string_view level = LevelName(process);
  json::object object{
      {"pid", process.pid()},
      {"name", JsonText(process.name())},
      {"program", JsonText(process.program().empty() ? process.name() : process.program())},
      {"parent", process.parent()},
      {"host", JsonText(process.host())},
      {"container",
       process.container().empty() ? nullptr : json::value(JsonText(process.container()))},
      {"labels", exports::LabelsJson(settings::LoadLabels(process.labels()))},
      {"state", StateName(process)},
      {"events", process.events()},
      {"dropped", process.dropped()},
      {"bytes", process.bytes()},
      {"settings", JsonText(process.settings())},
      {"triggers", JsonArray(process.triggers(), TriggerJson)},
      {"user", process.has_owner() ? process.owner() : geteuid()},
      {"level", level.empty() ? nullptr : json::value(JsonText(level))},
      {"ending", process.ending().empty() ? nullptr : json::value(JsonText(process.ending()))},
      {"outdatedAgent", process.has_outdated_agent()}};
  if (with_threads) object["threads"] = JsonArray(process.threads(), ThreadJson);
  return object;
}

void PrintJson(const std::vector<control::Stream>& processes, const Snapshots& snapshots,
               bool with_threads) {
  const auto process_json = [&](const auto& process) { return ProcessJson(process, with_threads); };
  const json::object list{{"processes", JsonArray(processes, process_json)},
                          {"snapshots", JsonArray(snapshots, SnapshotJson)}};
  fmt::print("{}\n", json::serialize(list));
}

void PrintTable(const std::vector<control::Stream>& processes) {
  if (processes.empty())
    return Tell("the daemon holds no recording; `tailfin attach PID` begins one");
  // The column of services is there only if some process has one.
  const auto service_of = [](const control::Stream& process) {
    return Printable(
        settings::FindLabel(settings::LoadLabels(process.labels()), settings::kServiceLabel));
  };
  constexpr size_t kWidest = 48;
  size_t name_width = 15, service_width = 0;
  for (const control::Stream& process : processes) {
    name_width = std::clamp(Printable(process.name()).size(), name_width, kWidest);
    service_width = std::clamp(service_of(process).size(), service_width, kWidest);
  }
  const auto identity = [&](const std::string& name, const std::string& service) {
    const std::string first = fmt::format("{:<{}} ", name, name_width);
    return service_width == 0
               ? first
               : fmt::format("{} {:<{}}  ", first, service, std::max<size_t>(service_width, 7));
  };
  constexpr const char* kRow = "{:>8}  {}{:<10}{:<9}{:>12}{:>10}{:>11}  {}{}\n";
  fmt::print(kRow, "PID", identity("NAME", "SERVICE"), "STATE", "LEVEL", "EVENTS", "DROPPED",
             "ON DISK", "HELD SINCE", "");
  for (const control::Stream& process : processes) {
    fmt::print(kRow, process.pid(), identity(Printable(process.name()), service_of(process)),
               StateName(process), LevelName(process).empty() ? "-" : LevelName(process),
               process.events(), process.dropped(), FormatBytes(process.bytes()),
               FormatTime(std::max(process.began(), process.evicted_until())),
               process.ending().empty() ? "" : "  (" + Printable(process.ending()) + ")");
  }
  for (const control::Stream& process : processes) {
    if (!process.has_outdated_agent()) continue;
    Tell(
        fmt::format("process {} has the agent of an older version, so it is only sampled from "
                    "outside; restart it",
                    process.pid()));
  }
}

void PrintThreads(const control::Stream& process) {
  if (process.threads().empty()) return;
  constexpr const char* kRow = "{:>8}  {:<12}{:>10}  {}\n";
  fmt::print("\nThreads of {}\n", process.pid());
  fmt::print(kRow, "TID", "STATE", "OPEN CALLS", "NAME");
  for (const control::Thread& thread : process.threads()) {
    fmt::print(
        kRow,
        thread.os_id() != 0 ? std::to_string(thread.os_id()) : fmt::format("#{}", thread.java_id()),
        StateName(thread), thread.open_calls(), Printable(thread.name()));
  }
}

void PrintSnapshots(const Snapshots& snapshots) {
  if (snapshots.empty()) return;
  constexpr const char* kRow = "{:>8}  {:>8}  {:<15} {:>11}  {}  {}{}\n";
  const size_t time_width = FormatTime(snapshots[0].time()).size();
  fmt::print("\n");
  fmt::print(kRow, "SNAPSHOT", "PID", "NAME", "ON DISK", fmt::format("{:<{}}", "TIME", time_width),
             "REASON", "");
  for (const control::Snapshot& snapshot : snapshots) {
    fmt::print(kRow, fmt::format("s{}", snapshot.number()), snapshot.stream().pid(),
               Printable(snapshot.stream().name()), FormatBytes(snapshot.stream().bytes()),
               FormatTime(snapshot.time()), Printable(snapshot.reason()),
               snapshot.is_complete() ? "" : " (still recording)");
  }
}

void KeepSnapshotsOf(const std::vector<control::Stream>& streams, Snapshots& snapshots) {
  std::set<uint64_t> ids;
  for (const control::Stream& stream : streams) ids.insert(stream.id());
  const auto is_other = [&](const control::Snapshot& one) {
    return !ids.contains(one.stream().id());
  };
  snapshots.erase(std::remove_if(snapshots.begin(), snapshots.end(), is_other), snapshots.end());
}

void MentionHostWideDaemon(const DaemonClient& listed) {
  if (wire::IsHomeChosen() || listed.home() == wire::kSystemHome ||
      !DaemonClient::ConnectTo(wire::kSystemHome))
    return;
  Tell(fmt::format("these are your own daemon's; TAILFIN_HOME={} chooses the host-wide one",
                   wire::kSystemHome));
}

class Ls final : public Verb {
 public:
  void Declare(Options options) override {
    targets_.Declare(options);
    options.AddFlag("--json", "Print one JSON object", json_);
    options.AddFlag("--threads", "Show whether each thread is being recorded", threads_);
  }

  int Run() override {
    targets_.Check(true);
    DaemonClient daemon = targets_.Connect();
    control::Reply list = daemon.List();
    control::Request with_threads;
    with_threads.mutable_flush()->set_list_threads(true);
    const std::vector<control::Stream> streams =
        targets_.Choose(threads_ ? daemon.Call(with_threads) : list, !targets_.empty());
    const std::vector<control::Stream> processes = ByProcess(streams);
    if (!targets_.empty()) KeepSnapshotsOf(streams, *list.mutable_snapshots());
    MentionHostWideDaemon(daemon);
    if (json_) {
      PrintJson(processes, list.snapshots(), threads_);
      return 0;
    }
    if (!processes.empty() || list.snapshots().empty()) PrintTable(processes);
    for (const control::Stream& process : processes) PrintThreads(process);
    PrintSnapshots(list.snapshots());
    return 0;
  }

 private:
  Targets targets_;
  bool json_ = false;
  bool threads_ = false;
};

const Registration<Ls> kLs({"ls", Group::kRecording, 60,
                            "List the processes that have recordings, and the snapshots"});

}  // namespace
}  // namespace tailfin::cli
