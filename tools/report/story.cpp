#include "tools/report/story.hpp"

#include "format/export/json.hpp"
#include "tools/explain/printing.hpp"

namespace tailfin::report {
namespace {

namespace json = boost::json;
using exports::JsonText;

json::array ListFindings(const Side& side, Axis axis) {
  json::array findings;
  for (const explain::Finding& finding : side.explainer.Explain()) {
    if (finding.summary == side.coverage.Warning()) continue;  // The page has a place for that.
    // Every other part is a name.
    json::array parts;
    for (std::string_view rest = finding.summary;;) {
      const size_t end =
          rest.find(parts.size() % 2 == 0 ? explain::kNameBegins : explain::kNameEnds);
      parts.emplace_back(JsonText(rest.substr(0, end)));
      if (end == std::string_view::npos) break;
      rest.remove_prefix(end + 1);
    }
    const bool has_time = !finding.when.empty();
    findings.push_back(json::object{{"kind", finding.kind},
                                    {"problem", finding.is_problem},
                                    {"parts", std::move(parts)},
                                    {"from", has_time ? axis.Tick(finding.when.from) : 0},
                                    {"to", has_time ? axis.Tick(finding.when.to) + 1 : 0},
                                    {"pid", finding.pid},
                                    {"measure", JsonText(finding.proof.measure)},
                                    {"method", JsonText(finding.proof.method)}});
  }
  return findings;
}

// Of several points in one tick, the last stands for all.
json::array ListPoints(const explain::Points& points, Axis axis) {
  json::array pairs;
  for (const explain::Point& point : points) {
    const int64_t tick = axis.Tick(point.time);
    if (!pairs.empty() && pairs.back().at(0) == tick) pairs.pop_back();
    pairs.emplace_back(json::array{tick, point.value});
  }
  return pairs;
}

// Short ones of one kind in one tick become one entry.
json::array ListPauses(const std::vector<analysis::Collections::Held>& holds, Axis axis,
                       analysis::Interner<std::pair<std::string, std::string>>& kinds) {
  struct Sum {
    int64_t total = 0, count = 0, longest = 0;
  };
  std::map<std::tuple<int64_t, int64_t, uint32_t>, Sum> sums;
  model::Nanos until = INT64_MIN;
  for (const analysis::Collections::Held& held : holds) {
    const auto length = [&](model::Nanos from) {
      return std::get<int64_t>(analysis::Whole(analysis::LengthOf({from, held.range.to})));
    };
    // Stalls overlap, and each moment counts once.
    const model::Nanos from = std::max(held.range.from, until);
    if (from > held.range.to) continue;
    until = held.range.to;
    const std::string name = held.collector.empty() ? "[allocation stalls]" : held.collector;
    Sum& sum = sums[{axis.Tick(from), axis.Tick(until), kinds.Add({name, held.cause})}];
    exports::AddWeight(length(from), sum.total);
    sum.longest = std::max(sum.longest, length(held.range.from));
    ++sum.count;
  }
  json::array pauses;
  for (const auto& [key, sum] : sums) {
    const auto [from, to, kind] = key;
    pauses.emplace_back(json::array{from, to, sum.total, sum.count, sum.longest, kind});
  }
  return pauses;
}

}  // namespace

json::object TellStory(const Side& side, Axis axis,
                       const std::function<uint32_t(const model::Process&)>& place_of) {
  analysis::Interner<std::pair<std::string, std::string>> kinds;
  json::array lives;
  for (const auto& [key, vitals] : side.explainer.vitals().by_process()) {
    const model::Process& process = vitals.process;
    json::array marks;
    const auto mark = [&](model::Nanos time, const std::string& text, bool is_bad) {
      marks.push_back(
          json::object{{"tick", axis.Tick(time)}, {"text", JsonText(text)}, {"bad", is_bad}});
    };
    for (const explain::Mark& trigger : vitals.triggers)
      mark(trigger.time, "Trigger: " + trigger.text, false);
    if (!vitals.exhaustions.empty()) mark(vitals.exhaustions[0].time, "OutOfMemoryError", true);
    if (const analysis::Ending ending = side.explainer.endings().Of(process); ending.time != 0) {
      const std::string how = ending.Describe();
      mark(ending.time, process.name + ' ' + (how.empty() ? "ended" : how), !how.empty());
    }
    lives.push_back(
        json::object{{"process", place_of(process)},
                     {"parent", vitals.parent},
                     {"end", axis.Tick(vitals.range.empty() ? axis.start : vitals.range.to)},
                     {"jvm", vitals.is_jvm},
                     {"heap", ListPoints(vitals.heap, axis)},
                     {"resident", ListPoints(vitals.resident, axis)},
                     {"throttled", ListPoints(vitals.throttled, axis)},
                     {"pauses", ListPauses(side.explainer.collections().ListHolds(
                                               process.host, process.pid, process.stream),
                                           axis, kinds)},
                     {"marks", std::move(marks)}});
  }
  json::array pause_kinds;
  for (uint32_t kind = 0; kind < kinds.size(); ++kind) {
    pause_kinds.push_back(json::object{{"collector", JsonText(kinds[kind].first)},
                                       {"cause", JsonText(kinds[kind].second)}});
  }
  return {{"findings", ListFindings(side, axis)},
          {"lives", std::move(lives)},
          {"pauseKinds", std::move(pause_kinds)}};
}

}  // namespace tailfin::report
