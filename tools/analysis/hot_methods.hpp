#pragma once

#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/profile.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

// The methods that match, hottest first. `tailfin view` and `tailfin watch` both show it.
Table HotMethods(const CallTree& tree, const Sums& sums, model::Unit unit,
                 const NamePattern& pattern);

}  // namespace tailfin::analysis
