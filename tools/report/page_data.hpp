#pragma once

#include <string>
#include <vector>

#include "tools/report/page.hpp"

namespace tailfin::report {

// page/recording.js reads this, and documents the header.
struct PageData {
  std::string header;  // JSON.
  // Varints. For the nodes in preorder: each one's method, and then for each but the root how many
  // levels lie between the node before and its parent. For the rows, a column at a time: the ticks
  // since the series' last row, the node, the count and the weight.
  std::string columns;
};

PageData EncodePageData(const std::vector<Side*>& sides,
                        const std::vector<analysis::Verdict>& verdicts);

}  // namespace tailfin::report
