// A module's unwind table as the linker left it: .eh_frame, which describes each function, and the
// sorted index of .eh_frame_hdr. Nothing here allocates, locks or reads outside the bytes that it
// was given, so it runs in a signal handler and on files that nobody vouches for.
// Addresses count as the module's own symbol table does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace tailfin::walk {

// Reading past the end gives zeros and clears ok().
class CfiReader {
 public:
  CfiReader() = default;
  CfiReader(std::string_view bytes, uint64_t address) : rest_(bytes), address_(address) {}

  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  uint64_t address() const { return address_; }
  std::string_view rest() const { return rest_; }

  CfiReader Take(uint64_t size) {
    if (size > rest_.size()) return Fail();
    CfiReader part({rest_.data(), size}, address_);
    part.ok_ = ok_;
    rest_.remove_prefix(size);
    address_ += size;
    return part;
  }
  CfiReader TakeBlock() { return Take(Unsigned()); }
  CfiReader From(uint64_t address) const {
    CfiReader tail = *this;
    tail.Take(address - address_);
    return tail;
  }

  template <class T>
  T Fixed() {
    T value = 0;
    if (const CfiReader bytes = Take(sizeof value); !bytes.empty()) {
      std::memcpy(&value, bytes.rest_.data(), sizeof value);
    }
    return value;
  }
  uint8_t Byte() { return Fixed<uint8_t>(); }
  uint64_t Unsigned() { return Leb128(false); }
  int64_t Signed() { return static_cast<int64_t>(Leb128(true)); }

  // `encoding` is a DW_EH_PE value: a format in the low four bits, and what it is relative to.
  uint64_t Pointer(uint8_t encoding) {
    constexpr uint8_t kRelativeToItself = 0x10;
    const uint64_t base = (encoding & 0x70) == kRelativeToItself ? address_ : 0;
    return base + Number(encoding);
  }
  uint64_t Number(uint8_t encoding) {
    enum { kWord, kULeb, kU16, kU32, kU64, kSLeb = 9, kS16, kS32, kS64 };
    switch (encoding & 0x0f) {
      case kWord:
      case kU64:
      case kS64:
        return Fixed<uint64_t>();
      case kULeb:
        return Unsigned();
      case kU16:
        return Fixed<uint16_t>();
      case kU32:
        return Fixed<uint32_t>();
      case kSLeb:
        return Signed();
      case kS16:
        return Fixed<int16_t>();
      case kS32:
        return Fixed<int32_t>();
      default:
        Fail();
        return 0;
    }
  }

 private:
  CfiReader Fail() {
    rest_ = {};
    ok_ = false;
    return *this;
  }

  uint64_t Leb128(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
      const uint8_t byte = Byte();
      value |= uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if (byte & 0x80) continue;
      return is_signed && (byte & 0x40) && shift < 64 ? value | ~uint64_t{0} << shift : value;
    }
    Fail();
    return 0;
  }

  std::string_view rest_;
  uint64_t address_ = 0;
  bool ok_ = true;
};

// An FDE together with its CIE.
struct FunctionDescription {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t code_factor = 0;
  uint64_t data_factor = 0;  // Negative as a rule; kept unsigned so that products may wrap.
  uint8_t pointer_encoding = 0;
  bool has_augmentation = false;
  bool is_signal_frame = false;
  CfiReader common_instructions;
  CfiReader instructions;
};

struct UnwindTable {
  // Both members count from `index_address`.
  struct Entry {
    int32_t function;
    int32_t description;
  };

  std::span<const Entry> index;
  uint64_t index_address = 0;
  CfiReader frames;

  // `bytes_from(address)` gives the module's bytes from there to the end of their segment. The
  // table is empty unless the header has the one form that linkers write.
  template <class BytesFrom>
  static UnwindTable FromHeader(uint64_t header_address, BytesFrom bytes_from) {
    constexpr uint8_t kOffsetsFromHeader = 0x3b;
    CfiReader header(bytes_from(header_address), header_address);
    const uint8_t version = header.Byte();
    const uint8_t frames_encoding = header.Byte();
    const uint8_t count_encoding = header.Byte();
    if (version != 1 || header.Byte() != kOffsetsFromHeader) return {};
    const uint64_t frames_address = header.Pointer(frames_encoding);
    const uint64_t count = header.Number(count_encoding);
    const char* entries = header.rest().data();
    if (!header.ok() || count > header.rest().size() / sizeof(Entry)) return {};
    if (reinterpret_cast<uintptr_t>(entries) % alignof(Entry) != 0) return {};
    return {.index = {reinterpret_cast<const Entry*>(entries), count},
            .index_address = header_address,
            .frames = {bytes_from(frames_address), frames_address}};
  }

  std::optional<FunctionDescription> FindFunction(uint64_t address) const {
    const auto after = std::upper_bound(
        index.begin(), index.end(), static_cast<int64_t>(address - index_address),
        [](int64_t offset, const Entry& entry) { return offset < entry.function; });
    if (after == index.begin()) return std::nullopt;
    const auto function = DescriptionAt(index_address + after[-1].description);
    if (!function || address < function->begin || address >= function->end) return std::nullopt;
    return function;
  }

  // Nothing if the record there is a CIE, or is damaged.
  std::optional<FunctionDescription> DescriptionAt(uint64_t address) const {
    CfiReader record = RecordAt(address);
    const uint64_t link_address = record.address();
    const auto distance_to_common = record.Fixed<uint32_t>();
    FunctionDescription function;
    if (distance_to_common == 0 || !ReadCommon(link_address - distance_to_common, function)) {
      return std::nullopt;
    }
    function.begin = record.Pointer(function.pointer_encoding);
    function.end = function.begin + record.Number(function.pointer_encoding);
    if (function.has_augmentation) record.TakeBlock();
    if (!record.ok()) return std::nullopt;
    function.instructions = record;
    return function;
  }

  // The body of a CIE or FDE; empty at the end of the section.
  CfiReader RecordAt(uint64_t address) const {
    CfiReader reader = frames.From(address);
    return reader.Take(reader.Fixed<uint32_t>());
  }

 private:
  bool ReadCommon(uint64_t address, FunctionDescription& function) const {
    CfiReader record = RecordAt(address);
    if (record.Fixed<uint32_t>() != 0) return false;
    const uint8_t version = record.Byte();
    const std::string_view letters = record.Take(record.rest().find('\0')).rest();
    record.Byte();
    function.code_factor = record.Unsigned();
    function.data_factor = record.Signed();
    version == 1 ? record.Byte() : record.Unsigned();  // The return column, which the ABI fixes.
    function.has_augmentation = letters.starts_with('z');
    if (!function.has_augmentation && !letters.empty()) return false;

    CfiReader data = function.has_augmentation ? record.TakeBlock() : CfiReader();
    for (const char letter : letters) {
      if (letter == 'R') function.pointer_encoding = data.Byte();
      if (letter == 'P') data.Number(data.Byte());
      if (letter == 'L') data.Byte();
      if (letter == 'S') function.is_signal_frame = true;
    }
    function.common_instructions = record;
    return record.ok() && data.ok();
  }
};

}  // namespace tailfin::walk
