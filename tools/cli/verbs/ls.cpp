#include <fmt/format.h>

#include <map>

#include "format/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/wire/units.hpp"
#include "tools/cli/daemon_client.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// A process that has run several programs shows as the last, with the totals of all.
std::vector<control::Stream> ByProcess(const control::Reply& reply) {
  std::vector<control::Stream> processes;
  std::map<std::tuple<std::string, uint32_t, uint64_t>, size_t> index;
  for (control::Stream stream : reply.streams()) {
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
  return wire::Lowercase(control::Stream::State_Name(process.state()));
}

void PrintJson(const std::vector<control::Stream>& processes) {
  std::vector<std::string> entries;
  entries.reserve(processes.size());
  for (const control::Stream& process : processes) {
    entries.push_back(fmt::format(
        R"({{"pid":{},"name":{},"state":"{}","events":{},"dropped":{},"bytes":{},"settings":{}}})",
        process.pid(), exports::JsonString(process.name()), StateName(process), process.events(),
        process.dropped(), process.bytes(), exports::JsonString(process.settings())));
  }
  fmt::print("{{\"processes\":[{}],\"snapshots\":[]}}\n", fmt::join(entries, ","));
}

void PrintTable(const std::vector<control::Stream>& processes) {
  if (processes.empty()) return Tell("nothing has been recorded; `tailfin attach PID` begins");
  constexpr const char* kRow = "{:>8}  {:<16}{:<10}{:>12}{:>10}{:>11}  {}\n";
  fmt::print(kRow, "PID", "NAME", "STATE", "EVENTS", "DROPPED", "ON DISK", "HELD SINCE");
  for (const control::Stream& process : processes) {
    fmt::print(kRow, process.pid(), Printable(process.name()), StateName(process), process.events(),
               process.dropped(), FormatBytes(process.bytes()),
               FormatTime(std::max(process.began(), process.evicted_until())));
  }
}

class Ls final : public Verb {
 public:
  void Declare(Options options) override {
    options.AddFlag("--json", "Print one JSON object", json_);
  }

  int Run() override {
    const std::vector<control::Stream> processes = ByProcess(DaemonClient::ConnectOrStart().List());
    json_ ? PrintJson(processes) : PrintTable(processes);
    return 0;
  }

 private:
  bool json_ = false;
};

const Registration<Ls> kLs({"ls", Group::kRecording, 60,
                            "List the processes that have recordings"});

}  // namespace
}  // namespace tailfin::cli
