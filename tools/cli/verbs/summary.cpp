#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/base/text.hpp"
#include "format/export/json.hpp"
#include "format/model/loss.hpp"
#include "tools/analysis/coverage.hpp"
#include "tools/analysis/endings.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

namespace json = boost::json;
using exports::JsonText;

// Null if the coverage is unknown.
json::value DescribeCpu(const analysis::CpuCoverage& cpu) {
  if (!cpu.is_known) return nullptr;
  json::object object{
      {"time", cpu.total},       {"counted", cpu.counted},   {"notSampled", cpu.not_sampled},
      {"kernel", cpu.in_kernel}, {"excluded", cpu.excluded}, {"coverage", cpu.Share()},
      {"low", cpu.IsLow()}};
  if (cpu.IsLow()) object["cause"] = cpu.Explain();
  return object;
}

class Tally final : public model::Sink {
 public:
  bool TakeTotals(const model::Chunk& chunk, const model::Totals& totals) override {
    const model::Table<model::EventType>& types = chunk.constants.types;
    bool needs_fields = false;
    for (model::Id type = 1; type <= types.count(); ++type) {
      needs_fields |=
          analysis::Coverage::Reads(types[type]) || analysis::Endings::Reads(types[type]);
    }
    if (needs_fields) return false;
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
    const auto [seen, is_new] =
        seen_.try_emplace({process.host, process.pid, process.stream}, processes_.size());
    if (is_new) processes_.push_back(process);
    if (!process.labels.empty()) processes_[seen->second].labels = process.labels;
  }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    range_.Extend(batch.Range());
    coverage_.Write(chunk, batch);
    endings_.Write(chunk, batch);
    dropped_ += model::CountDropped(chunk.constants, batch);
    for (const model::EventTable& table : batch.tables) {
      Count(chunk.constants.types[table.type], table.rows());
    }
  }

  void PrintJson() const {
    const auto time = [&](model::Nanos end) {
      return range_.empty() ? nullptr : json::value(model::FormatUtc(end));
    };
    json::array processes;
    for (const model::Process& process : processes_) {
      json::object entry{{"pid", process.pid}, {"name", JsonText(process.name)}};
      if (!process.host.empty()) entry["host"] = JsonText(process.host);
      if (!process.container.empty()) entry["container"] = JsonText(process.container);
      if (!process.program.empty()) entry["program"] = JsonText(process.program);
      if (process.parent != 0) entry["parent"] = process.parent;
      if (!process.labels.empty()) entry["labels"] = exports::LabelsJson(process.labels);
      const analysis::Ending ending = endings_.Of(process);
      if (ending.has_run_out_of_memory()) entry["outOfMemory"] = true;
      if (ending.status.value_or(0) != 0) entry["status"] = *ending.status;
      if (!ending.signal.empty()) entry["signal"] = JsonText(ending.signal);
      if (!ending.message.empty()) entry["message"] = JsonText(ending.message);
      if (const auto cpu = coverage_.Of(process); cpu.is_known) entry["cpu"] = DescribeCpu(cpu);
      processes.push_back(std::move(entry));
    }
    json::object events;
    for (const auto& [name, count] : events_) {
      // Two names that are not UTF-8 may be equal once they are repaired.
      events.emplace(JsonText(name), uint64_t{0}).first->value().as_uint64() += count;
    }
    const json::object summary{{"start", time(range_.from)},
                               {"end", time(range_.to)},
                               {"chunks", chunks_},
                               {"dropped", dropped_},
                               {"cpu", DescribeCpu(coverage_.All())},
                               {"processes", std::move(processes)},
                               {"events", std::move(events)}};
    fmt::print("{}\n", json::serialize(summary));
  }

  void PrintText() const {
    if (!range_.empty()) {
      const uint64_t length = static_cast<uint64_t>(range_.to) - static_cast<uint64_t>(range_.from);
      fmt::print("Start     {}\nEnd       {}\nDuration  {}\n", FormatTime(range_.from),
                 FormatTime(range_.to), model::FormatDuration(static_cast<model::Nanos>(length)));
    }
    fmt::print("Chunks    {}\nDropped   {}\n", chunks_, dropped_);
    PrintCoverage();
    for (const model::Process& process : processes_) {
      const analysis::CpuCoverage cpu = coverage_.Of(process);
      std::string labels;
      for (const auto& [key, value] : process.labels)
        labels += Printable(fmt::format(" {}={}", key, value));
      const std::string ending = Printable(endings_.Of(process).Describe());
      fmt::print("Process   {} {}{}{}{}{}{}\n", process.pid, Printable(process.name), labels,
                 process.host.empty() ? "" : " on " + Printable(process.host),
                 process.container.empty() ? "" : " in container " + Printable(process.container),
                 ending.empty() ? "" : ", " + ending,
                 cpu.is_known ? "; coverage " + cpu.Describe() : "");
    }
    std::vector<std::pair<std::string, uint64_t>> rows(events_.begin(), events_.end());
    std::stable_sort(rows.begin(), rows.end(),
                     [](auto& a, auto& b) { return a.second > b.second; });
    if (!rows.empty()) fmt::print("\n{:>12}  Type\n", "Events");
    for (const auto& [name, count] : rows) fmt::print("{:>12}  {}\n", count, Printable(name));
    if (const std::string warning = coverage_.Warning(); !warning.empty())
      fmt::print("\n{}\n", warning);
  }

 private:
  void PrintCoverage() const {
    const analysis::CpuCoverage cpu = coverage_.All();
    if (cpu.is_known) {
      const std::string excluded = "; the settings left out " + model::FormatDuration(cpu.excluded);
      fmt::print("Coverage  {} of CPU time has a stack{}\n", cpu.Describe(),
                 cpu.excluded != 0 ? excluded : "");
    } else if (events_.contains(model::CpuSampleType().name)) {
      fmt::print("Coverage  unknown, since these events lack the kernel's count of CPU time\n");
    }
  }

  void Count(const model::EventType& type, uint64_t events) {
    if (events == 0) return;
    events_[type.name] += events;
  }

  model::TimeRange range_ = model::TimeRange::Empty();
  uint64_t chunks_ = 0;
  uint64_t dropped_ = 0;
  std::vector<model::Process> processes_;
  std::map<std::tuple<std::string, uint32_t, uint64_t>, size_t> seen_;
  std::map<std::string, uint64_t> events_;
  analysis::Coverage coverage_;
  analysis::Endings endings_;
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
     "Show a recording's times, processes, losses, coverage and event counts"});

}  // namespace
}  // namespace tailfin::cli
