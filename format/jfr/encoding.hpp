// The bytes of a .jfr file, shared by reader and writer.
//
//   file   := chunk*
//   chunk  := ChunkHeader record*
//   record := size type-id body       the size counts itself; type 0 is metadata, 1 a checkpoint
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tailfin::jfr {

inline constexpr std::string_view kMagic{"FLR\0", 4};
inline constexpr uint64_t kMetadataRecord = 0;
inline constexpr uint64_t kCheckpointRecord = 1;
inline constexpr size_t kMaxVarintSize = 9;
// How deep structures may lie inside each other without a pool between them. The JDK's reach 2.
inline constexpr int kMaxNesting = 32;

enum class StringTag : uint8_t { kNull, kEmpty, kPooled, kUtf8, kUtf16, kLatin1 };

// Bytes that break the format. It never leaves the reader, which reports it as Damage.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Offsets count from the start of the chunk.
struct ChunkHeader {
  static constexpr size_t kSize = 68;

  uint16_t major = 2;
  uint16_t minor = 1;
  uint64_t size = 0;
  uint64_t last_checkpoint = 0;
  uint64_t metadata = 0;
  int64_t start_nanos = 0;
  int64_t duration_nanos = 0;
  int64_t start_ticks = 0;
  int64_t ticks_per_second = 0;
  bool is_finished = true;

  // Nothing unless `bytes` begin with the magic and are long enough.
  static std::optional<ChunkHeader> Parse(std::string_view bytes);
  std::string Serialize() const;
};

// Takes values off the front of some bytes. Throws Malformed at their end.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  size_t left() const { return end_ - at_; }
  std::string_view rest() const { return {at_, left()}; }

  uint8_t Byte() {
    if (at_ == end_) ThrowShort();
    return *at_++;
  }

  // Seven bits a byte, lowest first, except that a ninth byte has eight.
  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 56; shift += 7) {
      const uint8_t byte = Byte();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    return value | uint64_t{Byte()} << 56;
  }

  // A count of things that each take a byte or more.
  size_t Count() {
    const uint64_t count = Varint();
    if (count > left()) ThrowShort();
    return count;
  }

  std::string_view Bytes(size_t size) {
    if (size > left()) ThrowShort();
    at_ += size;
    return {at_ - size, size};
  }

  uint64_t BigEndian(size_t size) {
    uint64_t value = 0;
    for (const char byte : Bytes(size)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  // The rest of a string that is neither null nor pooled. `spare` holds it if it needs converting.
  std::string_view Text(StringTag tag, std::string& spare);

 private:
  [[noreturn]] static void ThrowShort();

  const char* at_ = nullptr;
  const char* end_ = nullptr;
};

// Appends values to a buffer.
class Encoder {
 public:
  size_t size() const { return size_; }
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void Clear() { size_ = 0; }

  void Byte(uint8_t byte) {
    *Room(1) = static_cast<char>(byte);
    ++size_;
  }

  void Varint(uint64_t value) {
    char* const start = Room(kMaxVarintSize);
    char* out = start;
    for (; value >= 0x80 && out != start + kMaxVarintSize - 1; value >>= 7) {
      *out++ = static_cast<char>(value | 0x80);
    }
    *out++ = static_cast<char>(value);
    size_ += out - start;
  }

  void Bytes(std::string_view bytes) { size_ += bytes.copy(Room(bytes.size()), bytes.size()); }

  void BigEndian(uint64_t value, size_t size) {
    while (size-- > 0) Byte(static_cast<uint8_t>(value >> (8 * size)));
  }

  void Tag(StringTag tag) { Byte(static_cast<uint8_t>(tag)); }
  void Text(std::string_view text);
  // Puts the size before a type id and its body.
  void Record(std::string_view content);

 private:
  char* Room(size_t size) {
    if (buffer_.size() - size_ < size) buffer_.resize(2 * size_ + size + 64);
    return buffer_.data() + size_;
  }

  std::string buffer_;
  size_t size_ = 0;
};

}  // namespace tailfin::jfr
