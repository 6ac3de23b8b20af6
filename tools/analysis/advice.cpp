#include "tools/analysis/advice.hpp"

#include <algorithm>
#include <array>

#include "common/settings/settings.hpp"
#include "format/export/measure.hpp"
#include "format/model/calls.hpp"

namespace tailfin::analysis {
namespace {

struct Remedy {
  std::string_view setting;
  const char* if_off;
  const char* if_empty;  // It was on, and gave no event.
  const char* if_seen;   // There are such events, but not those that were asked for.
};

constexpr std::array<Remedy, 8> kRemedies{{
    {"cpu", "record with --cpu 10ms",
     "no thread ran long enough to be sampled, so record for longer or at a shorter interval",
     "`tailfin view hot-methods FILE` shows the names"},
    {"wall", "record without --wall off",
     "no thread waited long enough to be sampled, so record for longer or at a shorter interval",
     "`tailfin view hot-methods FILE --by wall` shows the names"},
    {"alloc", "record with --alloc 512k",
     "allocations were sampled, but too little was allocated; a smaller size takes more samples",
     "`tailfin view allocations FILE` shows the names"},
    {"leaks", "record with --leaks, or let a Java heap that is over half full grow for longer",
     "objects were watched; a Java one is listed after a collection, and the list lies at the end "
     "of the recording",
     "`tailfin view leaks FILE` shows the names"},
    {"lock", "record with --lock 10ms",
     "locks were watched, and no wait reached the threshold; a lower one shows shorter waits",
     "`tailfin view locks FILE` shows the names"},
    {"exceptions", "record a JVM with --exceptions", "exceptions were sampled, and none was made",
     "`tailfin view exceptions FILE` shows the names"},
    {"trace", "record calls with --trace PATTERN",
     "methods were traced, but no call was recorded; check the pattern, and --over",
     "`tailfin view latency FILE` shows the names"},
    {"profile", "record a JVM with --profile PATTERN",
     "methods were to be profiled, but none ran; check the pattern, and name a whole class as "
     "Parser.*",
     "`tailfin view invocations FILE` shows which methods were profiled"},
}};

std::vector<std::string> SettingsBehind(const model::EventType& type) {
  if (type.name == model::kMethodTraceName) return {"trace"};
  if (type.name == "tailfin.MethodCounts") return {"profile"};
  std::vector<std::string> settings;
  for (const exports::Measure& measure : exports::MeasuresOf(type)) {
    if (measure.is_known)
      settings.emplace_back(SettingOf(measure.name.substr(0, measure.name.find('_'))));
  }
  return settings;
}

}  // namespace

void Advice::BeginChunk(const model::Chunk& chunk) { settings_.insert(chunk.process.settings); }

void Advice::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    if (table.rows() == 0) continue;
    for (const std::string& setting : SettingsBehind(chunk.constants.types[table.type]))
      seen_.insert(setting);
  }
}

std::string Advice::For(std::string_view setting) const {
  const auto* const remedy = std::ranges::find(kRemedies, setting, &Remedy::setting);
  if (remedy == kRemedies.end()) return "";
  if (seen_.contains(setting)) return remedy->if_seen;
  return WasOn(setting) ? remedy->if_empty : remedy->if_off;
}

bool Advice::WasOn(std::string_view setting) const {
  return seen_.contains(setting) || std::ranges::any_of(settings_, [&](const std::string& options) {
           if (options.empty()) return false;  // Another recorder's file.
           settings::Settings parsed;
           settings::ApplyOptions(options, parsed);
           if (setting == "leaks") return parsed.leaks;
           return settings::FindSetting(setting)->get(parsed) != "off";
         });
}

}  // namespace tailfin::analysis
