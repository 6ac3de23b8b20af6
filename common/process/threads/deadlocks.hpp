#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace tailfin::threads {

// `owners` has, for each thread, the index of the one whose lock it waits for. In each cycle a
// thread waits for the next, and the last for the first. Those that only wait for a cycle are in
// none.
std::vector<std::vector<size_t>> FindCycles(const std::vector<std::optional<size_t>>& owners);

}  // namespace tailfin::threads
