#include "common/process/python/objects.hpp"

#include "common/base/text.hpp"
#include "common/process/symbols/process_memory.hpp"

namespace tailfin::python {
namespace {

constexpr uint64_t kLongestText = 1024, kLongestBytes = 1 << 20, kMostAttributes = 256;

// These count from the end of an object's header, in every version.
constexpr uint64_t kNameOfType = 8, kFlagsOfType = 152, kDictOffsetOfType = 272;
constexpr uint64_t kStateOfText = 16, kDataOfBytes = 16, kKeysOfDict = 16, kValuesOfDict = 24;

std::u16string Widen(std::string_view bytes, size_t width) {
  std::u16string units;
  for (size_t at = 0; at < bytes.size(); at += width) {
    const uint32_t point = width == 1   ? ValueAt<uint8_t>(bytes, at)
                           : width == 2 ? ValueAt<uint16_t>(bytes, at)
                                        : ValueAt<uint32_t>(bytes, at);
    if (point > 0xffff) units += static_cast<char16_t>(0xd7c0 + (point >> 10));
    units += static_cast<char16_t>(point > 0xffff ? 0xdc00 + (point & 0x3ff) : point);
  }
  return units;
}

}  // namespace

std::string Objects::Read(Address address, size_t size) const {
  return symbols::ReadProcessMemory(pid_, address, size);
}

bool Objects::IsTypeNamed(Address type, std::string_view name) const {
  return Read(Word(type + layout_.header() + kNameOfType), name.size() + 1) ==
         std::string(name) + '\0';
}

std::string Objects::Text(Address object) const {
  const std::string start = Read(object + layout_.header(), kStateOfText + 8);
  const uint64_t length = ValueAt(start, 0);
  // Three bits give the width of a character, one says that the text follows, and one that it is
  // ASCII, which has the shorter header.
  const int first_bit = layout_.is_free_threaded && layout_.minor >= 14 ? 8 : 2;
  const uint32_t state = ValueAt<uint32_t>(start, kStateOfText) >> first_bit;
  const size_t width = state & 7;
  const bool is_ascii = (state & 16) != 0;
  if (length > kLongestText || (state & 8) == 0 || (width != 1 && width != 2 && width != 4))
    return "";
  const uint64_t data = layout_.minor >= 12 ? (is_ascii ? 24 : 40) : (is_ascii ? 32 : 56);
  const std::string bytes = Read(object + layout_.header() + data, length * width);
  return is_ascii ? bytes : Utf8(Widen(bytes, width));
}

std::string Objects::Bytes(Address object) const {
  const uint64_t size = Word(object + layout_.header());
  return size <= kLongestBytes ? Read(object + layout_.header() + kDataOfBytes, size) : "";
}

// An instance has either a dictionary, or only the values for the keys that its class keeps.
Address Objects::Attribute(Address object, std::string_view name) const {
  const uint64_t header = layout_.header();
  const Address type = Word(object + header - 8);
  Address dict = 0, values = 0;
  if (layout_.minor <= 10) {
    dict = Word(object + Word(type + header + kDictOffsetOfType));
  } else {
    dict = Word(object - (layout_.is_free_threaded ? 8 : 24));
  }
  if (layout_.minor == 11) values = Word(object - 32);
  if (layout_.minor == 12 && dict % 2 != 0) values = dict + 1;
  if (layout_.minor >= 13) {
    constexpr uint64_t kHasInlineValues = 4, kAreValid = 3;
    if ((Word(type + header + kFlagsOfType) & kHasInlineValues) != 0 &&
        ValueAt<uint8_t>(Read(object + header, 8), kAreValid) != 0) {
      values = object + header;
    }
  }
  if (values != 0) return FindValue(Word(type + layout_.shared_keys), values, name);
  return FindValue(Word(dict + header + kKeysOfDict), Word(dict + header + kValuesOfDict), name);
}

// The entries follow the hash table, in the order in which they were added. Each ends with a key
// and its value, unless the values lie apart.
Address Objects::FindValue(Address keys, Address values, std::string_view name) const {
  const std::string start = Read(keys, 40);
  const bool is_old = layout_.minor <= 10;
  const uint64_t count = ValueAt(start, is_old ? 32 : 24);
  const uint64_t slots = ValueAt(start, 8);
  const uint64_t first = is_old ? 40 + slots * (slots <= 0xff ? 1 : 2)
                                : 32 + (uint64_t{1} << (ValueAt<uint8_t>(start, 9) % 64));
  const uint64_t size = is_old || ValueAt<uint8_t>(start, 10) == 0 ? 24 : 16;
  const std::string entries = Read(keys + first, std::min(count, kMostAttributes) * size);
  for (uint64_t index = 0; index < entries.size() / size; ++index) {
    const uint64_t end = (index + 1) * size;
    if (Text(ValueAt(entries, end - 16)) != name) continue;
    if (values == 0) return ValueAt(entries, end - 8);
    return Word(values + (layout_.minor >= 13 ? 8 : 0) + 8 * index);
  }
  return 0;
}

}  // namespace tailfin::python
