// The tree in a metadata record, which describes a chunk's types.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "format/jfr/encoding.hpp"

namespace tailfin::jfr {

// The JDK's metadata has about 6,000 elements and 300 KiB of text once its strings are copied.
inline constexpr size_t kMaxMetadataElements = 256 << 10;
inline constexpr size_t kMaxMetadataText = 24 << 20;

struct Element {
  std::string name;
  std::vector<std::pair<std::string, std::string>> attributes = {};
  std::vector<Element> children = {};

  // Null if there is none.
  const std::string* Find(std::string_view key) const;
  // Empty if there is none.
  std::string Get(std::string_view key) const;
};

// Both are about the record from its string table on.
Element ReadElements(Cursor& in);
void WriteElements(const Element& root, Encoder& out);

}  // namespace tailfin::jfr
