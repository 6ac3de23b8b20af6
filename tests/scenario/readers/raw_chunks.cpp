#include "tests/scenario/readers/raw_chunks.hpp"

#include "common/base/file.hpp"

namespace tailfin::testing {
namespace {

// Takes the next record off the front, and gives what follows its size.
jfr::Cursor TakeRecord(jfr::Cursor& in) {
  const size_t before = in.left();
  const uint64_t size = in.Varint();
  return jfr::Cursor(in.Bytes(size - (before - in.left())));
}

}  // namespace

RawChunk::RawChunk(std::string_view bytes) {
  jfr::Cursor metadata(bytes.substr(jfr::ChunkHeader::Parse(bytes).value().metadata));
  ReadTypes(TakeRecord(metadata));
  for (jfr::Cursor rest(bytes.substr(jfr::ChunkHeader::kSize)); rest.left() != 0;) {
    jfr::Cursor record = TakeRecord(rest);
    const uint64_t id = record.Varint();
    if (id == jfr::kMetadataRecord) continue;
    if (id == jfr::kCheckpointRecord) {
      ReadPools(record);
    } else {
      const RawType& type = types.at(id);
      RawEvent& event = events.emplace_back(RawEvent{type.name, {}});
      for (const RawField& field : type.fields) event.fields[field.name] = Read(field, record);
    }
    if (record.left() != 0) throw jfr::Malformed("a record is longer than its fields");
  }
}

std::vector<std::string> RawChunk::LayoutOf(std::string_view name) const {
  std::vector<std::string> layout;
  for (const auto& [id, type] : types) {
    if (type.name != name) continue;
    for (const RawField& field : type.fields) {
      layout.push_back(field.name + ':' + types.at(field.type).name + (field.is_pooled ? "*" : ""));
    }
  }
  return layout;
}

void RawChunk::ReadTypes(jfr::Cursor record) {
  constexpr int kNumbersBeforeTree = 4;  // The record's type, start, duration and id.
  for (int index = 0; index < kNumbersBeforeTree; ++index) record.Varint();
  for (const jfr::Element& part : jfr::ReadElements(record).children) {
    for (const jfr::Element& element : part.children) {
      RawType type{element.Get("name"), element.Get("superType") == "jdk.jfr.Event"};
      for (const jfr::Element& field : element.children) {
        if (field.name != "field") continue;
        type.fields.push_back({field.Get("name"), std::stoull(field.Get("class")),
                               field.Get("constantPool") == "true", field.Get("dimension") == "1"});
      }
      if (!types.emplace(std::stoull(element.Get("id")), type).second) {
        throw jfr::Malformed("two types have the id of " + type.name);
      }
    }
  }
}

void RawChunk::ReadPools(jfr::Cursor& in) {
  constexpr int kNumbersBeforeKind = 3;  // Its start, its duration, and the way to the one before.
  for (int index = 0; index < kNumbersBeforeKind; ++index) in.Varint();
  in.Byte();
  for (size_t pools = in.Count(); pools > 0; --pools) {
    const RawType& type = types.at(in.Varint());
    for (size_t entries = in.Count(); entries > 0; --entries) {
      const uint64_t key = in.Varint();
      if (type.name == "jdk.types.Symbol") {
        symbol_encodings.insert(static_cast<jfr::StringTag>(jfr::Cursor(in).Byte()));
      }
      const std::string value = Read(type, in);
      if (type.name == "jdk.types.FrameType") frame_types[key] = value;
    }
  }
}

std::string RawChunk::Read(const RawField& field, jfr::Cursor& in) const {
  std::string text;
  for (size_t count = field.is_array ? in.Count() : 1; count > 0; --count) {
    text = field.is_pooled ? std::to_string(in.Varint()) : Read(types.at(field.type), in);
  }
  return text;
}

// A structure gives its last field.
std::string RawChunk::Read(const RawType& type, jfr::Cursor& in) const {
  std::string text;
  for (const RawField& field : type.fields) text = Read(field, in);
  if (!type.fields.empty()) return text;
  if (type.name == "boolean" || type.name == "byte") return std::to_string(in.Byte());
  if (type.name == "float") return std::to_string(in.BigEndian(sizeof(float)));
  if (type.name == "double") return std::to_string(in.BigEndian(sizeof(double)));
  if (type.name != "java.lang.String") return std::to_string(in.Varint());
  const auto tag = static_cast<jfr::StringTag>(in.Byte());
  if (tag == jfr::StringTag::kNull) return "";
  if (tag == jfr::StringTag::kPooled) return std::to_string(in.Varint());
  return std::string(in.Text(tag, text));
}

std::vector<RawChunk> ReadRawChunks(const std::string& path) {
  const std::string file = ReadWholeFile(path).value();
  std::vector<RawChunk> chunks;
  for (std::string_view rest = file; !rest.empty();) {
    const uint64_t size = jfr::ChunkHeader::Parse(rest).value().size;
    chunks.emplace_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  return chunks;
}

}  // namespace tailfin::testing
