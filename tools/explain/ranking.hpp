#pragma once

#include <vector>

#include "tools/explain/finding.hpp"

namespace tailfin::explain {

// Puts problems before notes, what was fatal before the rest, a cause before its symptoms, and
// otherwise the costliest first. It drops what repeats a finding, and the least of many notes.
void Rank(std::vector<Finding>& findings);

}  // namespace tailfin::explain
