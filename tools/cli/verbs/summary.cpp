#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/base/text.hpp"
#include "common/process/memory_watch.hpp"
#include "format/export/cells.hpp"
#include "format/model/loss.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

using exports::JsonString;

class Tally final : public model::Sink {
 public:
  bool TakeTotals(const model::Chunk& chunk, const model::Totals& totals) override {
    BeginChunk(chunk);
    range_.Extend(chunk.range);
    dropped_ += totals.dropped;
    for (model::Id type = 1; type <= totals.events_by_type.size(); ++type) {
      Count(chunk.constants.types[type], totals.events_by_type[type - 1]);
    }
    return true;
  }

  void BeginChunk(const model::Chunk& chunk) override {
    ++chunks_;
    const model::Process& process = chunk.process;
    const auto [entry, is_new] =
        seen_.try_emplace({process.host, process.pid, process.stream}, processes_.size());
    if (is_new) processes_.push_back({process});
    current_ = entry->second;
  }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    range_.Extend(batch.Range());
    dropped_ += model::CountDropped(chunk.constants, batch);
    for (const model::EventTable& table : batch.tables) {
      Count(chunk.constants.types[table.type], table.rows());
    }
  }

  void PrintJson() const {
    const auto time = [&](model::Nanos end) {
      return range_.empty() ? "null" : JsonString(model::FormatUtc(end));
    };
    std::vector<std::string> processes, events;
    processes.reserve(processes_.size());
    events.reserve(events_.size());
    for (const auto& [process, ran_out_of_memory] : processes_) {
      const auto member = [](std::string_view name, const std::string& text) {
        return text.empty() ? "" : fmt::format(R"(,"{}":{})", name, JsonString(text));
      };
      processes.push_back(fmt::format(R"({{"pid":{},"name":{}{}{}{}}})", process.pid,
                                      JsonString(process.name), member("host", process.host),
                                      member("container", process.container),
                                      ran_out_of_memory ? R"(,"outOfMemory":true)" : ""));
    }
    for (const auto& [name, count] : events_) {
      events.push_back(fmt::format("{}:{}", JsonString(name), count));
    }
    fmt::print(
        R"({{"start":{},"end":{},"chunks":{},"dropped":{},"processes":[{}],"events":{{{}}}}})"
        "\n",
        time(range_.from), time(range_.to), chunks_, dropped_, fmt::join(processes, ","),
        fmt::join(events, ","));
  }

  void PrintText() const {
    if (!range_.empty()) {
      const uint64_t length = static_cast<uint64_t>(range_.to) - static_cast<uint64_t>(range_.from);
      fmt::print("Start     {}\nEnd       {}\nDuration  {}\n", FormatTime(range_.from),
                 FormatTime(range_.to), model::FormatDuration(static_cast<model::Nanos>(length)));
    }
    fmt::print("Chunks    {}\nDropped   {}\n", chunks_, dropped_);
    for (const auto& [process, ran_out_of_memory] : processes_) {
      fmt::print("Process   {} {}{}{}{}\n", process.pid, Printable(process.name),
                 process.host.empty() ? "" : " on " + Printable(process.host),
                 process.container.empty() ? "" : " in container " + Printable(process.container),
                 ran_out_of_memory ? ", ended by the out-of-memory killer" : "");
    }
    std::vector<std::pair<std::string, uint64_t>> rows(events_.begin(), events_.end());
    std::stable_sort(rows.begin(), rows.end(),
                     [](auto& a, auto& b) { return a.second > b.second; });
    if (!rows.empty()) fmt::print("\n{:>12}  Type\n", "Events");
    for (const auto& [name, count] : rows) fmt::print("{:>12}  {}\n", count, Printable(name));
  }

 private:
  struct Seen {
    model::Process process;
    bool ran_out_of_memory = false;
  };

  void Count(const model::EventType& type, uint64_t events) {
    if (events == 0) return;
    events_[type.name] += events;
    if (type.name == kOutOfMemoryEventName) processes_[current_].ran_out_of_memory = true;
  }

  model::TimeRange range_ = model::TimeRange::Empty();
  uint64_t chunks_ = 0;
  uint64_t dropped_ = 0;
  std::vector<Seen> processes_;
  std::map<std::tuple<std::string, uint32_t, uint64_t>, size_t> seen_;  // Places in processes_.
  size_t current_ = 0;
  std::map<std::string, uint64_t> events_;
};

class Summary final : public Verb {
 public:
  void Declare(Options options) override {
    input_.Declare(options);
    options.AddFlag("--json", "Print one JSON object", json_);
  }

  int Run() override {
    Tally tally;
    input_.Read(tally);
    json_ ? tally.PrintJson() : tally.PrintText();
    if (!json_ && input_.damaged_places() != 0) {
      fmt::print("\nThe file is damaged in {}, and {} of it cannot be read.\n",
                 Counted(input_.damaged_places(), "place"), FormatBytes(input_.damaged_bytes()));
    }
    if (input_.events() == 0) Tell(input_.WhyEmpty());
    return input_.status();
  }

 private:
  Input input_;
  bool json_ = false;
};

const Registration<Summary> kSummary(
    {"summary", Group::kReading, 10,
     "Show a recording's times, processes, losses and event counts"});

}  // namespace
}  // namespace tailfin::cli
