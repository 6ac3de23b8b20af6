// A .jfr file as other tools meet it. Tailfin's reader would join companions and hide the
// encodings.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "format/jfr/element.hpp"

namespace tailfin::testing {

struct RawField {
  std::string name;
  uint64_t type;
  bool is_pooled;
  bool is_array;
};

struct RawType {
  std::string name;
  bool is_event;
  std::vector<RawField> fields = {};
};

struct RawEvent {
  std::string type;
  std::map<std::string, std::string> fields;  // Numbers, keys and inline strings, as text.
};

class RawChunk {
 public:
  // Throws if a record is not exactly as long as its fields.
  explicit RawChunk(std::string_view bytes);

  // Each field as "name:type", with a star if it is pooled. Empty for a type that it lacks.
  std::vector<std::string> LayoutOf(std::string_view name) const;

  std::map<uint64_t, RawType> types;
  std::vector<RawEvent> events;
  std::set<jfr::StringTag> symbol_encodings;
  std::map<uint64_t, std::string> frame_types;  // By key.

 private:
  void ReadTypes(jfr::Cursor record);
  void ReadPools(jfr::Cursor& in);
  std::string Read(const RawField& field, jfr::Cursor& in) const;
  std::string Read(const RawType& type, jfr::Cursor& in) const;
};

std::vector<RawChunk> ReadRawChunks(const std::string& path);

}  // namespace tailfin::testing
