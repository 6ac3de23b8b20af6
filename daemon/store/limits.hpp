// What the user allows the repository. docs/operations.md explains each limit.
#pragma once

#include <cstdint>
#include <optional>

#include "format/model/time.hpp"

namespace tailfin::daemon {

struct Limits {
  uint64_t budget = 1 << 30;
  model::Nanos keep = 24 * 3600 * model::kSecond;
  std::optional<uint64_t> min_free = {};
  model::Nanos rotate = 30 * model::kSecond;
  uint64_t chunk_size = 16 << 20;
};

}  // namespace tailfin::daemon
