#include "tools/analysis/code_tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

namespace tailfin::analysis {
namespace {

using model::Unit;
using Place = CodeCounts::Place;

constexpr size_t kNamedClasses = 3;

std::string BasisOf(const Count& count) {
  constexpr std::array kNames{"exact", "estimated", "partial"};
  return kNames[static_cast<size_t>(count.basis)];
}

Cell Line(int32_t line) { return line > 0 ? Cell(int64_t{line}) : Cell(); }

// A row is its own figures, the place in the method, its basis, perhaps a text, and the method.
class PlaceTable {
 public:
  PlaceTable(const CodeCounts& counts, const NamePattern& pattern, std::vector<Column> figures,
             const char* text_name = nullptr)
      : counts_(counts), pattern_(pattern), table_{std::move(figures)} {
    table_.columns.insert(table_.columns.end(), {{"line"}, {"bci"}, {"basis"}});
    if (text_name != nullptr) table_.columns.push_back({text_name});
    table_.columns.push_back({"method"});
  }

  void Add(const Place& place, const Count& whole, Row row, std::optional<std::string> text = {}) {
    const std::string& method = counts_.names[place.method];
    if (!pattern_.Matches(method)) return;
    row.insert(row.end(), {Line(place.line), int64_t{place.bci}, BasisOf(whole)});
    if (text) row.emplace_back(std::move(*text));
    row.emplace_back(method);
    table_.rows.push_back(std::move(row));
  }

  Table Finish() {
    table_.SortBy({table_.columns[0].name, table_.columns[1].name});
    return std::move(table_);
  }

 private:
  const CodeCounts& counts_;
  const NamePattern& pattern_;
  Table table_;
};

// The classes of a site, from the most frequent.
struct Mix {
  Mix(const CodeCounts& counts, const CodeCounts::TypeSite& site) : whole(site.nulls) {
    whole += site.others;
    for (const auto& [names, count] : site.classes) {
      whole += count;
      const std::string& name = counts.names[names.second];
      classes.emplace_back(count.value, name.substr(name.rfind('.') + 1));
    }
    std::ranges::stable_sort(classes, std::greater(), &Named::first);
    // Of a call: the executions beyond the two classes that HotSpot would inline.
    beyond_two = site.others.value;
    for (size_t rank = 2; rank < classes.size(); ++rank) beyond_two += classes[rank].first;
  }

  const char* Shape() const {
    if (beyond_two > 0) return "megamorphic";
    return classes.size() == 2 ? "bimorphic" : "monomorphic";
  }

  std::string Text() const {
    std::vector<std::string> parts;
    for (size_t rank = 0; rank < std::min(classes.size(), kNamedClasses); ++rank) {
      const auto& [count, name] = classes[rank];
      parts.push_back(fmt::format("{} {:.0f}%", name, 100 * count / std::max(whole.value, 1.0)));
    }
    if (classes.size() > kNamedClasses) parts.emplace_back("...");
    return fmt::to_string(fmt::join(parts, ", "));
  }

  using Named = std::pair<double, std::string>;
  std::vector<Named> classes;
  Count whole;
  double beyond_two = 0;
};

}  // namespace

Table InvocationTable(const CodeCounts& counts, const NamePattern& pattern) {
  std::map<CodeCounts::NameId, CodeCounts::MethodCounts> by_name;
  for (const auto& [key, sums] : counts.methods) {
    by_name[key.first].invocations += sums.invocations;
    by_name[key.first].loops += sums.loops;
  }
  Table table{{{"calls"}, {"loops"}, {"basis"}, {"method"}}};
  for (const auto& [name, sums] : by_name) {
    if (!pattern.Matches(counts.names[name])) continue;
    table.rows.push_back({Whole(sums.invocations.value), Whole(sums.loops.value),
                          BasisOf(sums.invocations), counts.names[name]});
  }
  table.SortBy({"calls", "loops"});
  return table;
}

Table BranchTable(const CodeCounts& counts, const NamePattern& pattern) {
  PlaceTable table(counts, pattern,
                   {{"rarer"}, {"taken"}, {"notTaken"}, {"takenShare", Unit::kFraction}});
  for (const auto& [place, branch] : counts.branches) {
    const double taken = branch.taken.value;
    const double not_taken = branch.not_taken.value;
    table.Add(place, branch.taken,
              {Whole(std::min(taken, not_taken)), Whole(taken), Whole(not_taken),
               Share(taken, taken + not_taken)});
  }
  return table.Finish();
}

Table SwitchTable(const CodeCounts& counts, const NamePattern& pattern) {
  PlaceTable table(counts, pattern, {{"count"}, {"share", Unit::kFraction}}, "case");
  for (const auto& [place, cases] : counts.switches) {
    Count whole;
    for (const auto& [label, count] : cases) whole += count;
    for (const auto& [label, count] : cases) {
      table.Add(place, whole, {Whole(count.value), Share(count.value, whole.value)}, label);
    }
  }
  return table.Finish();
}

Table LoopTable(const CodeCounts& counts, const NamePattern& pattern) {
  PlaceTable table(counts, pattern, {{"turns"}, {"perCall"}});
  for (const auto& [place, count] : counts.loops) {
    const auto method = counts.methods.find({place.method, place.descriptor});
    const double calls = method != counts.methods.end() ? method->second.invocations.value : 0;
    Row row(2);
    row[0] = Whole(count.value);
    if (calls > 0) row[1] = std::round(10 * count.value / calls) / 10;
    table.Add(place, count, std::move(row));
  }
  return table.Finish();
}

Table CallSiteTable(const CodeCounts& counts, const NamePattern& pattern) {
  PlaceTable table(counts, pattern, {{"beyondTwo"}, {"calls"}, {"classes"}, {"shape"}},
                   "receivers");
  for (const auto& [place, site] : counts.type_sites) {
    if (site.kind != "call") continue;
    const Mix mix(counts, site);
    table.Add(
        place, mix.whole,
        {Whole(mix.beyond_two), Whole(mix.whole.value), Whole(mix.classes.size()), mix.Shape()},
        mix.Text());
  }
  return table.Finish();
}

Table TypeCheckTable(const CodeCounts& counts, const NamePattern& pattern) {
  PlaceTable table(counts, pattern, {{"count"}, {"nulls"}, {"classes"}, {"kind"}}, "seen");
  for (const auto& [place, site] : counts.type_sites) {
    if (site.kind == "call") continue;
    const Mix mix(counts, site);
    table.Add(
        place, mix.whole,
        {Whole(mix.whole.value), Whole(site.nulls.value), Whole(mix.classes.size()), site.kind},
        mix.Text());
  }
  return table.Finish();
}

Table CallGraphTable(const CodeCounts& counts, const SampledCalls& sampled,
                     const NamePattern& pattern) {
  struct Weights {
    std::optional<Count> calls;
    uint64_t samples = 0;
  };
  std::map<std::tuple<std::string_view, int32_t, std::string_view>, Weights> edges;
  for (const auto& [edge, count] : counts.calls) {
    edges[{counts.names[edge.caller], edge.line, counts.names[edge.callee]}].calls = count;
  }
  for (const auto& [edge, samples] : sampled.samples) edges[edge].samples = samples;
  Table table{{{"calls"}, {"samples"}, {"line"}, {"basis"}, {"caller"}, {"callee"}}};
  for (const auto& [edge, weights] : edges) {
    const auto& [caller, line, callee] = edge;
    if (!pattern.Matches(caller) && !pattern.Matches(callee)) continue;
    const std::optional<Count>& calls = weights.calls;
    table.rows.push_back({calls ? Whole(calls->value) : Cell(), Whole(weights.samples), Line(line),
                          calls ? Cell(BasisOf(*calls)) : Cell(), std::string(caller),
                          std::string(callee)});
  }
  table.SortBy({"calls", "samples"});
  return table;
}

}  // namespace tailfin::analysis
