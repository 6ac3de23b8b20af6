#include "format/tfin/width_code.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "common/base/wide_loops.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::tfin {
namespace {

// 0 to 3 are classes of their own. The width is read off a double, since most processors have no
// instruction that counts the leading zeros of a vector.
[[gnu::always_inline]] inline size_t ClassOf(uint64_t number) {
  constexpr double kUnitInLastPlace = 0x1p52;
  const double exact =
      std::bit_cast<double>(std::bit_cast<uint64_t>(kUnitInLastPlace) | number | 1) -
      kUnitInLastPlace;
  return 2 * ((std::bit_cast<uint64_t>(exact) >> 52) - 1023) + (number & 1);
}
int FreeBits(size_t of_class) { return of_class < 4 ? 0 : static_cast<int>(of_class / 2) - 1; }
uint64_t LowestOf(size_t of_class) {
  return of_class < 2 ? of_class : uint64_t{1} << of_class / 2 | (of_class & 1);
}

// By class. A number is written as the `bits` of (number << shift) + offset.
struct Recipes {
  uint64_t offset[WidthCode::kMostClasses];
  uint64_t shift[WidthCode::kMostClasses];
  uint64_t bits[WidthCode::kMostClasses];
};

TAILFIN_WIDE_LOOPS char* WriteBits(std::span<const uint64_t> numbers, const Recipes& recipes,
                                   char* out) {
  constexpr uint64_t kMostBits = 56;
  uint64_t pending = 0;
  uint64_t count = 0;
  const auto put = [&](uint64_t word, uint64_t bits) __attribute__((always_inline)) {
    pending |= word << count;
    count += bits;
    memcpy(out, &pending, sizeof pending);
    out += count / 8;
    pending >>= count & kMostBits;
    count %= 8;
  };
  std::array<uint32_t, 512> classes;
  for (size_t size = 0; !numbers.empty(); numbers = numbers.subspan(size)) {
    size = std::min(numbers.size(), classes.size());
    for (size_t index = 0; index < size; ++index) classes[index] = ClassOf(numbers[index]);
    const auto coded = [&](size_t index) __attribute__((always_inline)) {
      const size_t of_class = classes[index];
      return std::pair((numbers[index] << recipes.shift[of_class]) + recipes.offset[of_class],
                       recipes.bits[of_class]);
    };
    // Two numbers nearly always fit one store.
    for (size_t index = 0; index + 1 < size; index += 2) {
      const auto [first, first_bits] = coded(index);
      const auto [second, second_bits] = coded(index + 1);
      if (first_bits + second_bits <= kMostBits) [[likely]] {
        put(first | second << first_bits, first_bits + second_bits);
      } else {
        put(first, first_bits);
        put(second, second_bits);
      }
    }
    if (size % 2 != 0) put(coded(size - 1).first, coded(size - 1).second);
  }
  return out + (count + 7) / 8;
}

}  // namespace

// A class that is 1/n of the sample gets log2(n) bits, rounded up, and the others the longest
// prefix. The room that this leaves goes to those that gain most for what they take.
WidthCode::WidthCode(std::span<const uint64_t> numbers, int width)
    : classes_(2 * static_cast<size_t>(std::max(width, 1))) {
  constexpr size_t kSamples = 256;
  std::array<size_t, kMostClasses> counts{};
  size_t samples = 0;
  for (size_t index = 0; index < numbers.size(); index += (numbers.size() / kSamples) | 1) {
    ++counts[ClassOf(numbers[index])];
    ++samples;
  }
  // Room is counted in prefixes of the longest kind, and every class has at least one.
  size_t room = size_t{1} << kLongestPrefix;
  const size_t shared_out = room - classes_;
  std::array<size_t, kMostClasses> taken{};
  std::vector<size_t> seen;
  seen.reserve(classes_);
  for (size_t index = 0; index < classes_; ++index) {
    room -= taken[index] =
        std::bit_floor(1 + counts[index] * shared_out / std::max<size_t>(samples, 1));
    if (counts[index] != 0) seen.push_back(index);
  }
  std::ranges::sort(seen, [&](size_t left, size_t right) {
    return counts[left] * taken[right] > counts[right] * taken[left];
  });
  for (const size_t index : seen) {
    if (taken[index] > room) continue;
    room -= taken[index];
    taken[index] *= 2;
  }
  for (size_t index = 0; index < classes_; ++index) {
    lengths_[index] = kLongestPrefix - std::countr_zero(taken[index]);
  }
}

WidthCode::WidthCode(std::string_view& description) : classes_(Take<uint8_t>(description)) {
  if (classes_ > kMostClasses) throw Malformed("a code has too many classes");
  size_t taken = 0;
  for (uint8_t& length : std::span(lengths_).first(classes_)) {
    length = Take<uint8_t>(description);
    if (length == 0 || length > kLongestPrefix ||
        (taken += size_t{1} << (kLongestPrefix - length)) > size_t{1} << kLongestPrefix) {
      throw Malformed("a code has impossible prefixes");
    }
  }
}

void WidthCode::Describe(std::string& out) const {
  out += static_cast<char>(classes_);
  out.append(lengths_.begin(), lengths_.begin() + classes_);
}

// The canonical ones, as in DEFLATE.
auto WidthCode::Prefixes() const -> std::array<uint16_t, kMostClasses> {
  std::array<uint32_t, kLongestPrefix + 2> next{};
  for (size_t index = 0; index < classes_; ++index) ++next[lengths_[index] + 1];
  for (int length = 1; length <= kLongestPrefix; ++length) {
    next[length] = 2 * (next[length - 1] + next[length]);
  }
  std::array<uint16_t, kMostClasses> prefixes{};
  for (size_t index = 0; index < classes_; ++index) {
    uint32_t code = next[lengths_[index]]++;
    for (int bit = 0; bit < lengths_[index]; ++bit, code /= 2) {
      prefixes[index] = 2 * prefixes[index] + code % 2;
    }
  }
  return prefixes;
}

char* WidthCode::Write(std::span<const uint64_t> numbers, char* out) const {
  const auto prefixes = Prefixes();
  Recipes recipes;
  for (size_t index = 0; index < classes_; ++index) {
    const uint64_t length = lengths_[index];
    recipes.offset[index] = prefixes[index] - (LowestOf(index) << (length - 1));
    recipes.shift[index] = length - 1;
    recipes.bits[index] = length + FreeBits(index);
  }
  return WriteBits(numbers, recipes, out);
}

void WidthCode::Read(std::string_view& bytes, std::span<uint64_t> numbers) const {
  struct Class {
    uint64_t lowest;
    uint64_t mask;  // Of the free bits, in their place.
    uint32_t shift;
    uint32_t bits;
  };
  // An unknown prefix takes more bits than any block has.
  std::array<Class, kMostClasses + 1> classes;
  classes[kMostClasses] = {0, 0, 0, UINT32_MAX};
  std::array<uint8_t, 1 << kLongestPrefix> class_by_bits;
  class_by_bits.fill(kMostClasses);
  const auto prefixes = Prefixes();
  for (size_t index = 0; index < classes_; ++index) {
    const uint32_t length = lengths_[index];
    classes[index] = {LowestOf(index), (uint64_t{2} << FreeBits(index)) - 2, length - 1,
                      length + FreeBits(index)};
    for (size_t bits = prefixes[index]; bits < class_by_bits.size(); bits += size_t{1} << length) {
      class_by_bits[bits] = index;
    }
  }
  const std::string_view all = bytes;
  uint64_t position = 0;
  for (uint64_t& number : numbers) {
    uint64_t word = 0;
    if (position / 8 + sizeof word <= all.size()) [[likely]] {
      memcpy(&word, all.data() + position / 8, sizeof word);
    } else if (position / 8 < all.size()) {
      memcpy(&word, all.data() + position / 8, all.size() - position / 8);
    }
    word >>= position % 8;
    const Class& found = classes[class_by_bits[word % class_by_bits.size()]];
    number = found.lowest | (word >> found.shift & found.mask);
    position += found.bits;
  }
  Take(bytes, (position + 7) / 8);
}

}  // namespace tailfin::tfin
