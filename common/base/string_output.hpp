// An Output that keeps its bytes in memory.
#pragma once

#include "common/base/output_file.hpp"

namespace tailfin {

struct StringOutput final : Output {
  void Write(std::string_view more) override { bytes += more; }
  std::string bytes;
};

}  // namespace tailfin
