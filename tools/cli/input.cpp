#include "tools/cli/input.hpp"

#include <fmt/format.h>

#include <charconv>
#include <set>

#include "common/base/text.hpp"
#include "common/process/selector.hpp"
#include "common/settings/pattern.hpp"
#include "format/export/sample_facts.hpp"
#include "format/input/damage_marker.hpp"
#include "format/input/recording_file.hpp"
#include "format/input/repeat_filter.hpp"
#include "tools/analysis/tee.hpp"
#include "tools/cli/late_symbols.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

constexpr uint64_t kMaxDamageReports = 20;

std::string Joined(const std::vector<std::string>& lists) {
  return fmt::format("{}", fmt::join(lists, ","));
}

std::vector<std::string_view> Items(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t start = 0; start <= list.size();) {
    const size_t comma = std::min(list.find(',', start), list.size());
    items.push_back(Trim(list.substr(start, comma - start)));
    start = comma + 1;
  }
  return items;
}

std::set<uint32_t> ParsePids(const std::string& list) {
  std::set<uint32_t> pids;
  for (const std::string_view item : Items(list)) {
    uint32_t pid = 0;
    const auto [end, error] = std::from_chars(item.begin(), item.end(), pid);
    if (error != std::errc() || end != item.end()) {
      throw Error(fmt::format("--pid '{}': give a process id; `tailfin summary` lists them", item),
                  ExitStatus::kUsage);
    }
    pids.insert(pid);
  }
  return pids;
}

// Gives 32 digits. Some systems show ids without leading zeros, or as UUIDs.
std::string ParseTraceId(const std::string& typed) {
  constexpr size_t kDigits = 32;
  std::string id = Lowercase(Trim(typed));
  const bool is_traceparent = id.size() == 55 && id[2] == '-' && id[3 + kDigits] == '-';
  if (is_traceparent) id = id.substr(3, kDigits);
  if (id.starts_with("0x")) id.erase(0, 2);
  std::erase(id, '-');
  if (id.empty() || id.size() > kDigits ||
      id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw Error("give up to 32 hexadecimal digits, as the field traceId shows them");
  }
  return std::string(kDigits - id.size(), '0') + id;
}

// As settings::MatchesPattern, for something that goes by several names.
bool MatchesAnyName(std::string_view pattern, std::initializer_list<std::string> names) {
  bool has_inclusion = false;
  bool included = false;
  for (const std::string_view item : Items(pattern)) {
    if (item.empty()) continue;
    const bool excludes = item.starts_with('!');
    const std::string_view glob = Trim(item.substr(excludes ? 1 : 0));
    const bool fits = std::any_of(names.begin(), names.end(), [&](const auto& name) {
      return settings::MatchesGlob(glob, name);
    });
    if (excludes && fits) return false;
    has_inclusion |= !excludes;
    included |= fits;
  }
  return included || !has_inclusion;
}

// Container runtimes show only the start of an id.
bool Meets(const model::Process& process, const std::string& key, const std::string& pattern) {
  const std::string value = process.Attribute(key);
  return value == pattern || settings::MatchesPatternBy(pattern, [&](std::string_view glob) {
           return !value.empty() && (settings::MatchesGlob(glob, value) ||
                                     (value == process.container && value.starts_with(glob)));
         });
}

}  // namespace

void Input::Declare(Options options) {
  options.Add({"FILE", "", "A .tfin or .jfr recording, gzipped or not; - for standard input", true},
              path_);
  DeclareFilters(options);
}

void Input::DeclareFilters(Options options) {
  options.Add({"--pid", "PID,...", "Only these processes"}, pids_);
  const auto require = [this](const std::string& key, std::string_view pattern) {
    if (Trim(pattern).empty()) throw Error("give a value, or a pattern such as 'shop*'");
    conditions_.emplace_back(key, Trim(pattern));
  };
  options.Add({"--service", "NAME", "Only processes with --label service=NAME"},
              [require](const std::string& text) { require("service", text); });
  options.Add({"--host", "NAME", "Only processes of this host"},
              [require](const std::string& text) { require("host", text); });
  const auto require_pair = [require](const std::string& text) {
    if (text.find('=') == std::string::npos) throw Error("give KEY=PATTERN, as in version=2");
    require(Lowercase(Trim(SplitAt('=', text).first)), SplitAt('=', text).second);
  };
  options.AddRepeatable({"--label", "KEY=PATTERN", "Only processes with this label"}, require_pair);
  options.AddRepeatable({"--where", "KEY=PATTERN", "The same, also by name, program or container"},
                        require_pair);
  options.AddRepeatable(
      {"--symbols", "FOLDER|URL",
       "Name stripped code from debug files, or from a debuginfod server"},
      [this](const std::string& text) { symbol_sources_.push_back(CheckSymbolSource(text)); });
  options.Add({"--thread", "PATTERN", "Only threads of this name or id, as in 'pool-*,!pool-3'"},
              threads_);
  options.Add({"--trace-id", "ID", "Only events of this request: hexadecimal, or a traceparent"},
              [this](const std::string& text) { trace_id_ = ParseTraceId(text); });
  options.Add({"--from", "TIME", "Only from then on, as in 2026-01-02T15:04:05Z, 15:04, '5m ago'"},
              [this](const std::string& text) { window_.from = ParseTime(text); });
  options.Add({"--to", "TIME", "Only until then"},
              [this](const std::string& text) { window_.to = ParseTime(text); });
}

void Input::DeclareEvents(Options options) {
  options.Add({"--events", "NAME,...", "Only these event types, as in 'app.*,ExecutionSample'"},
              types_);
}

model::Filter Input::MakeFilter() const {
  if (window_.empty()) {
    throw Error(fmt::format("--from {} is after --to {}; swap them", FormatTime(window_.from),
                            FormatTime(window_.to)),
                ExitStatus::kUsage);
  }
  model::Filter filter{.window = window_, .trace_id = trace_id_};
  if (!pids_.empty() || !conditions_.empty() || !narrowing_.empty()) {
    filter.process = [pids = pids_.empty() ? std::set<uint32_t>() : ParsePids(Joined(pids_)),
                      conditions = conditions_, narrowing = narrowing_,
                      seen = values_seen_](const model::Process& process) {
      if (!conditions.empty() && seen->size() < 1000)
        seen->insert(process.Attribute(conditions[0].first));
      const auto holds = [&](const auto& condition) {
        return Meets(process, condition.first, condition.second);
      };
      const auto is_equal = [&](const auto& value) {
        return process.Attribute(value.first) == value.second;
      };
      return (pids.empty() || pids.contains(process.pid)) &&
             std::ranges::all_of(conditions, holds) && std::ranges::all_of(narrowing, is_equal);
    };
  }
  if (!threads_.empty()) {
    filter.thread = [pattern = Joined(threads_)](const model::Thread& thread) {
      return pattern == thread.name() ||
             MatchesAnyName(pattern, {thread.name(), std::to_string(thread.os_id)});
    };
  }
  if (!types_.empty()) {
    filter.type = [pattern = Lowercase(Joined(types_))](const model::EventType& type) {
      const std::string name = Lowercase(type.name);
      return MatchesAnyName(pattern, {name, name.substr(name.rfind('.') + 1)});
    };
  }
  return filter;
}

void Input::Read(const std::vector<std::string>& paths, model::Sink& sink,
                 model::Sink* of_all_threads) {
  MakeFilter();  // A mistake in the options is told before one in a file.
  RepeatFilter once(sink);
  for (const std::string& path : paths) {
    const RecordingFile file(path);
    const std::vector<uint64_t> seams = strict_ ? std::vector<uint64_t>() : file.FindSeams();
    auto seam = seams.begin();
    const auto on_chunk = [&](uint64_t offset) {
      for (; seam != seams.end() && *seam <= offset; ++seam) once.BeginPart();
    };
    once.BeginPart();
    ReadFile(path, file, on_chunk, paths.size() > 1 || !seams.empty() ? once : sink,
             of_all_threads);
  }
  once.Finish();
  repeats_ += once.repeats();
  events_ -= std::min(events_, once.repeats());
}

void Input::ReadFile(const std::string& path, const RecordingFile& file,
                     const std::function<void(uint64_t offset)>& on_chunk, model::Sink& sink,
                     model::Sink* of_all_threads) {
  if (!late_symbols_ && !symbol_sources_.empty())
    late_symbols_ = std::make_shared<LateSymbols>(symbol_sources_);
  std::optional<LateNamer> named;
  model::FilterSink filtered(MakeFilter(),
                             late_symbols_ ? named.emplace(*late_symbols_, sink) : sink);
  Progress progress("Reading", shows_progress_ ? file.size() : 0);
  std::optional<model::FilterSink> by_process;
  std::optional<analysis::Tee> both;
  if (of_all_threads != nullptr) {
    by_process.emplace(model::Filter{.window = window_, .process = MakeFilter().process},
                       *of_all_threads);
    both.emplace(std::vector<model::Sink*>{&filtered, &*by_process});
  }
  exports::SampleFacts facts(both ? static_cast<model::Sink&>(*both) : filtered);
  DamageMarker marker(facts);
  const auto on_damage = [&](const model::Damage& damage) {
    marker.Note(damage);
    progress.Clear();
    Report(path == "-" ? "standard input" : path, damage);
  };
  const auto on_progress = [&](uint64_t offset) { progress.Update(offset); };
  file.Read({window_, on_damage, on_progress, strict_, on_chunk}, marker, marker.OnCost());
  events_ += filtered.events_passed();
  progress.Clear();
  if (late_symbols_) late_symbols_->TellOfMissing();
  if (!strict_) marker.WriteLosses();
}

void Input::Report(const std::string& path, const model::Damage& damage) {
  damaged_bytes_ += damage.size;
  if (++damaged_places_ <= kMaxDamageReports) {
    Tell(fmt::format("{} is damaged at byte {}: {}{}", path, damage.offset,
                     Printable(damage.reason),
                     damage.size == 0 ? "" : "; skipped " + FormatBytes(damage.size)));
  } else if (damaged_places_ == kMaxDamageReports + 1) {
    Tell("further damage is not listed");
  }
}

int Input::status() const {
  return static_cast<int>(damaged_places_ == 0 ? ExitStatus::kOk : ExitStatus::kCheckFailed);
}

std::string Input::WhyEmpty() const {
  std::vector<std::string> filters;
  if (!pids_.empty()) filters.push_back("--pid " + Joined(pids_));
  for (const auto& [key, pattern] : conditions_) {
    filters.push_back(key == "service" || key == "host"
                          ? fmt::format("--{} {}", key, pattern)
                          : fmt::format("--where {}={}", key, pattern));
  }
  if (!threads_.empty()) filters.push_back("--thread " + Joined(threads_));
  if (!trace_id_.empty()) filters.push_back("--trace-id " + trace_id_);
  if (!types_.empty()) filters.push_back("--events " + Joined(types_));
  if (window_.from != model::TimeRange().from)
    filters.push_back("--from " + FormatTime(window_.from));
  if (window_.to != model::TimeRange().to) filters.push_back("--to " + FormatTime(window_.to));
  if (filters.empty()) {
    return damaged_places_ == 0 ? "the recording holds no events; record again"
                                : "no event could be read; look for another copy of the file";
  }
  const std::string near =
      conditions_.empty()
          ? ""
          : SuggestNames(conditions_[0].second, {values_seen_->begin(), values_seen_->end()});
  return fmt::format("no event matches {}{}; `tailfin summary FILE` shows what the recording holds",
                     fmt::join(filters, " "), near);
}

}  // namespace tailfin::cli
