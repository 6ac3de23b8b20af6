#include "tools/report/row_groups.hpp"

#include "format/export/json.hpp"
#include "tools/analysis/go_betweens.hpp"
#include "tools/analysis/sites.hpp"

namespace tailfin::report {

uint32_t RowGroups::PlaceOf(const analysis::History::Row& row) {
  if (row.wait == analysis::kNoWait && row.detail == analysis::kNoDetail) return 0;
  const bool is_line = dictionary_.measures[row.measure].name == "cpu";
  const auto [entry, is_new] = places_.try_emplace(
      {row.measure, is_line ? analysis::kRoot : row.stack, row.wait, row.detail});
  if (is_new) entry->second = groups_.Add(Describe(row));
  return entry->second;
}

// Sites are those of the views.
RowGroups::Group RowGroups::Describe(const analysis::History::Row& row) const {
  const analysis::CallTree& tree = dictionary_.tree;
  const std::string& measure = dictionary_.measures[row.measure].name;
  if (measure == "cpu") return {.line = row.detail};
  if (row.detail != analysis::kNoDetail) {
    const std::string& name = dictionary_.classes[row.detail];
    const analysis::NodeId stack =
        measure == "exceptions" ? analysis::SkipConstructors(tree, row.stack, name) : row.stack;
    return {method_places_[analysis::SiteOf(tree, stack)], name};
  }
  const analysis::Wait& wait = dictionary_.waits[row.wait];
  std::string label(NameOf(wait.reason));
  if (!wait.lock.empty()) label += ' ' + wait.lock;
  if (wait.is_pinned || wait.is_idle) label += wait.is_pinned ? " (pinned)" : " (idle)";
  return {method_places_[analysis::SiteOfWait(tree, row.stack)], label,
          wait.is_idle                              ? "idle"
          : wait.reason == model::WaitReason::kLock ? "lock"
                                                    : "wait"};
}

boost::json::array RowGroups::Take() const {
  boost::json::array groups;
  for (uint32_t place = 0; place < groups_.size(); ++place) {
    const Group& group = groups_[place];
    groups.push_back(boost::json::object{{"site", group.site},
                                         {"label", exports::JsonText(group.label)},
                                         {"state", group.state},
                                         {"line", group.line}});
  }
  return groups;
}

}  // namespace tailfin::report
