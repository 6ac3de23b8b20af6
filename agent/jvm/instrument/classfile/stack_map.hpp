// The StackMapTable, with every frame spelled out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "agent/jvm/instrument/classfile/class_file.hpp"
#include "agent/jvm/instrument/classfile/descriptor.hpp"

namespace tailfin::classfile {

struct FrameType {
  enum Tag : uint8_t {
    kTop,
    kInteger,
    kFloat,
    kDouble,
    kLong,
    kNull,
    kUninitializedThis,
    kObject,
    kUninitialized,
  };

  static FrameType Of(std::string_view descriptor, ConstantPool& pool);
  int slots() const { return tag == kLong || tag == kDouble ? 2 : 1; }
  bool operator==(const FrameType&) const = default;

  Tag tag = kTop;
  uint16_t operand = 0;  // The class of a kObject; where the `new` of a kUninitialized is.
};

using FrameTypes = std::vector<FrameType>;

struct Frame {
  bool operator==(const Frame&) const = default;

  uint32_t position = 0;
  FrameTypes locals;  // A long or double is one entry.
  FrameTypes stack;
};

// The locals with which a method begins.
FrameTypes FirstLocals(ClassFile& file, const Method& method, const Signature& signature);

// In these two, positions are byte offsets.
Problem ReadStackMap(std::string_view table, const FrameTypes& first, std::vector<Frame>& frames);
std::string WriteStackMap(std::span<const Frame> frames, const FrameTypes& first);

// Frames are spelled out only up to this many types in all, far more than compilers write.
inline constexpr size_t kMaxFrameTypes = 4 << 20;
inline constexpr Problem kTooManyFrames = "its stack map is too large";

}  // namespace tailfin::classfile
