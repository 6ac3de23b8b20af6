// What the page's tables sum samples by: a site, with a class or a kind of wait; or a line.
#pragma once

#include <boost/json/array.hpp>
#include <map>
#include <tuple>

#include "tools/analysis/history.hpp"

namespace tailfin::report {

class RowGroups {
 public:
  RowGroups(const analysis::Dictionary& dictionary, const std::vector<uint32_t>& method_places)
      : dictionary_(dictionary), method_places_(method_places) {
    groups_.Add({});
  }

  // 0 for a row that has nothing to be grouped by.
  uint32_t PlaceOf(const analysis::History::Row& row);
  boost::json::array Take() const;

 private:
  struct Group {
    uint32_t site = 0;
    std::string label = {};
    std::string state = {};  // Of a wait: "idle", "lock" or "wait".
    uint32_t line = 0;
    auto operator<=>(const Group&) const = default;
  };

  Group Describe(const analysis::History::Row& row) const;

  const analysis::Dictionary& dictionary_;
  const std::vector<uint32_t>& method_places_;
  analysis::Interner<Group> groups_;
  std::map<std::tuple<analysis::MeasureId, analysis::NodeId, analysis::WaitId, uint32_t>, uint32_t>
      places_;
};

}  // namespace tailfin::report
