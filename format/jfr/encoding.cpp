#include "format/jfr/encoding.hpp"

#include <algorithm>

#include "common/base/text.hpp"

namespace tailfin::jfr {
namespace {

constexpr uint8_t kUsesVarints = 1;

}  // namespace

std::optional<ChunkHeader> ChunkHeader::Parse(std::string_view bytes) {
  if (bytes.size() < kSize || !bytes.starts_with(kMagic)) return std::nullopt;
  Cursor in(bytes.substr(kMagic.size()));
  ChunkHeader header;
  for (uint16_t* part : {&header.major, &header.minor}) *part = in.BigEndian(2);
  for (uint64_t* part : {&header.size, &header.last_checkpoint, &header.metadata}) {
    *part = in.BigEndian(8);
  }
  for (int64_t* part : {&header.start_nanos, &header.duration_nanos, &header.start_ticks,
                        &header.ticks_per_second}) {
    *part = static_cast<int64_t>(in.BigEndian(8));
  }
  // Before format 2.1 there is no state, and the offsets are blank until the chunk is finished.
  header.is_finished = in.Byte() == 0 && header.size > kSize && header.metadata != 0;
  return header;
}

std::string ChunkHeader::Serialize() const {
  Encoder out;
  out.Bytes(kMagic);
  for (const uint16_t part : {major, minor}) out.BigEndian(part, 2);
  for (const uint64_t part : {size, last_checkpoint, metadata}) out.BigEndian(part, 8);
  for (const int64_t part : {start_nanos, duration_nanos, start_ticks, ticks_per_second}) {
    out.BigEndian(part, 8);
  }
  out.Byte(is_finished ? 0 : 1);
  out.BigEndian(kUsesVarints, 3);
  return std::string(out.bytes());
}

std::string_view Cursor::Text(StringTag tag, std::string& spare) {
  if (tag == StringTag::kEmpty) return "";
  if (tag == StringTag::kUtf8) return Bytes(Count());
  if (tag != StringTag::kUtf16 && tag != StringTag::kLatin1) {
    throw Malformed("a string has an unknown encoding");
  }
  const size_t count = Count();
  // In either encoding, ASCII has the bytes that it has in UTF-8.
  Cursor ascii = *this;
  const std::string_view bytes = ascii.Bytes(count);
  if (std::ranges::all_of(bytes, [](uint8_t byte) { return byte < 0x80; })) return Bytes(count);
  std::u16string units(count, u'\0');
  for (char16_t& unit : units)
    unit = static_cast<char16_t>(tag == StringTag::kUtf16 ? Varint() : Byte());
  return spare = Utf8(units);
}

void Cursor::ThrowShort() { throw Malformed("a record is shorter than its content"); }

void Encoder::Text(std::string_view text) {
  if (text.empty()) return Tag(StringTag::kEmpty);
  Tag(StringTag::kUtf8);
  Varint(text.size());
  Bytes(text);
}

void Encoder::Record(std::string_view content) {
  size_t own_size = 1;
  while ((content.size() + own_size) >> (7 * own_size) != 0) ++own_size;
  Varint(content.size() + own_size);
  Bytes(content);
}

}  // namespace tailfin::jfr
