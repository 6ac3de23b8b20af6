#include "common/process/threads/deadlocks.hpp"

#include <algorithm>

namespace tailfin::threads {

std::vector<std::vector<size_t>> FindCycles(const std::vector<std::optional<size_t>>& owners) {
  std::vector<std::vector<size_t>> cycles;
  std::vector<bool> is_seen(owners.size());
  for (size_t start = 0; start < owners.size(); ++start) {
    std::vector<size_t> path;
    std::optional<size_t> next = start;
    for (; next && !is_seen[*next]; next = owners[*next]) {
      is_seen[*next] = true;
      path.push_back(*next);
    }
    if (!next) continue;
    path.erase(path.begin(), std::ranges::find(path, *next));
    if (path.empty()) continue;
    std::ranges::rotate(path, std::ranges::min_element(path));
    cycles.push_back(std::move(path));
  }
  return cycles;
}

}  // namespace tailfin::threads
