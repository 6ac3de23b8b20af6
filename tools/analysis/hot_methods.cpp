#include "tools/analysis/hot_methods.hpp"

namespace tailfin::analysis {

Table HotMethods(const CallTree& tree, const Sums& sums, model::Unit unit,
                 const NamePattern& pattern) {
  Table table{{{"self", unit},
               {"selfShare", model::Unit::kFraction},
               {"total", unit},
               {"totalShare", model::Unit::kFraction},
               {"samples"},
               {"method"}}};
  const std::vector<MethodSums> methods = SumByMethod(tree, sums);
  for (MethodId id = 1; id < methods.size(); ++id) {
    const auto& [self, total] = methods[id];
    const Method& method = tree.method(id);
    if (total.samples == 0 || !pattern.Matches(method.name, method.library)) continue;
    table.rows.push_back({Whole(self.weight), Share(self.weight, sums.total.weight),
                          Whole(total.weight), Share(total.weight, sums.total.weight),
                          Whole(self.samples), method.name});
  }
  table.SortBy({"self", "total"});
  return table;
}

}  // namespace tailfin::analysis
