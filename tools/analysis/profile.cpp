#include "tools/analysis/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/base/text.hpp"
#include "common/settings/units.hpp"
#include "format/export/sample_types.hpp"
#include "tools/analysis/name_pattern.hpp"

namespace tailfin::analysis {
namespace {

constexpr std::string_view kElapsed = "elapsed";

}  // namespace

std::vector<MethodSums> SumByMethod(const CallTree& tree, const Sums& sums,
                                    const std::vector<bool>* stacks) {
  std::vector<MethodSums> methods(tree.method_count());
  std::vector<NodeId> counted_for(tree.method_count());
  for (const auto& [stack, tally] : sums.by_stack) {
    if (stacks != nullptr && !(*stacks)[stack]) continue;
    methods[tree.method_of(stack)].self += tally;
    for (NodeId node = stack; node != kRoot; node = tree.parent(node)) {
      const MethodId method = tree.method_of(node);
      if (std::exchange(counted_for[method], stack) != stack) methods[method].total += tally;
    }
  }
  return methods;
}

std::optional<MeasureId> Profile::Find(std::string_view name) const {
  if (Lowercase(name) == kElapsed) return elapsed_id_;
  const NamePattern pattern(Lowercase(name));
  const Interner<Measure>& measures = dictionary().measures;
  std::optional<MeasureId> best;
  for (const auto& [id, sums] : sums_) {
    const Measure& measure = measures[id];
    const auto is_named_type_of_it = [&](const exports::SampleType& row) {
      return row.measure == measure.name && !row.type.starts_with("jdk.") &&
             pattern.Matches(Lowercase(row.type));
    };
    const bool fits = pattern.Matches(Lowercase(measure.name)) ||
                      pattern.Matches(Lowercase(measure.type)) ||
                      std::ranges::any_of(exports::kSampleTypes, is_named_type_of_it);
    const auto order = [&](MeasureId of) {
      return std::pair(-measures[of].rank, sums_.at(of).total.samples);
    };
    if (fits && (!best || order(id) > order(*best))) best = id;
  }
  return best;
}

std::string Profile::ListMeasures() const {
  std::set<std::string> names;
  for (const auto& [id, sums] : sums_) names.insert(Printable(dictionary().measures[id].name));
  if (elapsed_id_) names.emplace(kElapsed);
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

const Sums& Profile::sums(MeasureId measure) const {
  static const Sums kEmpty;
  if (measure == elapsed_id_) {
    if (elapsed_) return *elapsed_;
    Sums& all = elapsed_.emplace();
    for (const char* name : {"cpu", "runnable", "wall"}) {
      // Other profilers' samples of wall time include the threads that run.
      const auto part = name[0] == 'c' && has_wall_of_running_ ? std::nullopt : Find(name);
      if (!part || dictionary().measures[*part].unit != model::Unit::kNanoseconds) continue;
      const Sums& more = sums(*part);
      all.total += more.total;
      for (const auto& [stack, tally] : more.by_stack) all.by_stack[stack] += tally;
      for (const auto& [thread, tally] : more.by_thread) all.by_thread[thread] += tally;
    }
    return all;
  }
  const auto found = sums_.find(measure);
  return found == sums_.end() ? kEmpty : found->second;
}

void Profile::Finish() {
  SampleSink::Finish();
  if (!Find("wall") && !Find("runnable") && !Find("cpu")) return;
  elapsed_id_ = changeable_dictionary().measures.Add(
      {INT32_MAX, std::string(kElapsed), "Elapsed time", "", model::Unit::kNanoseconds, true});
}

void Profile::Add(const Sample& sample) {
  if (sample.wait == kNoWait) {
    has_wall_of_running_ |= dictionary().measures[sample.measure].name == "wall";
  } else if (hides_idle_ && dictionary().waits[sample.wait].is_idle) {
    return;
  }
  const auto weight = static_cast<double>(sample.weight);
  const Tally tally{static_cast<uint64_t>(sample.count), weight,
                    weight * weight / static_cast<double>(sample.count)};
  Sums& sums = sums_[sample.measure];
  sums.total += tally;
  sums.by_stack[sample.stack] += tally;
  sums.by_thread[sample.thread] += tally;
}

}  // namespace tailfin::analysis
