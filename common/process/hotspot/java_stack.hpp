// Java frames that were read from outside the process.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/walk/hotspot/frame_kind.hpp"

namespace tailfin::hotspot {

struct JavaMethod {
  std::string holder;  // As Class.getName gives it.
  std::string name;
  std::string descriptor;
  uint16_t holder_modifiers = 0;
  uint16_t modifiers = 0;
  bool is_hidden = false;
  auto operator<=>(const JavaMethod&) const = default;
};

struct JavaFrame {
  std::shared_ptr<const JavaMethod> method;
  int line = -1;
  int bytecode_index = -1;
  FrameKind kind = FrameKind::kInterpreted;
  bool operator==(const JavaFrame&) const = default;
};

struct JavaStack {
  std::vector<JavaFrame> frames;  // Leaf first.
  bool truncated = false;
};

}  // namespace tailfin::hotspot
