// The report's tabs: the first rows of the views of allocation, leaks, locks and GC.
#pragma once

#include <string>

#include "tools/report/page.hpp"

namespace tailfin::report {

// A JSON array of those that have rows; page/tabs.js describes it.
std::string EncodeTabs(const Side& side);

}  // namespace tailfin::report
