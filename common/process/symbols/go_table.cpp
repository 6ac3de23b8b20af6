#include "common/process/symbols/go_table.hpp"

#include <algorithm>
#include <cstring>

namespace tailfin::symbols {
namespace {

constexpr uint32_t kMagicOf118 = 0xfffffff0, kMagicOf120 = 0xfffffff1;
constexpr size_t kMostInlinedCalls = 256, kLongestName = 1024, kLongestValues = 1 << 20;

// The runtime's description of the program is a row of words. A slice takes three of them.
enum ModuleWord : uint8_t {
  kHeader = 0,
  kNames = 1,
  kUnits = 4,
  kFiles = 7,
  kValues = 10,
  kFunctions = 13,
  kIndex = 16,
  kText = 22,
  kDataOf118 = 38,
  kDataOf120 = 40,
  kModuleWords = 41,
};

template <class T>
T Load(std::string_view bytes, size_t offset) {
  T value = 0;
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

std::optional<uint32_t> TakeVarint(std::string_view& bytes) {
  uint32_t number = 0;
  for (int shift = 0; !bytes.empty() && shift < 32; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= (byte & 0x7fU) << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

}  // namespace

struct GoTable::Function {
  static constexpr uint8_t kIsOutermost = 1, kSwitchesStacks = 2;

  uint64_t begin, size;
  uint32_t name, frame_sizes, files, lines, unit;
  uint8_t flags;
  uint32_t inlined_at;  // The table that gives an index into `inlined_calls`.
  uint64_t inlined_calls;
};

// The description begins with the address of the table's header, and then with the slice of names
// that follows that header. This finds it also where the table has no section of its own.
std::unique_ptr<GoTable> GoTable::Open(const ElfFile& file, const std::vector<GElf_Shdr>& data) {
  std::unique_ptr<GoTable> table(new GoTable(file));
  for (const GElf_Shdr& section : data) {
    const std::string bytes = file.ReadLoaded(section.sh_addr, section.sh_size);
    for (size_t at = 0; at + 8 * kModuleWords <= bytes.size(); at += 8) {
      const auto word = [&](size_t index) { return Load<uint64_t>(bytes, at + 8 * index); };
      const uint64_t header_size = word(kNames) - word(kHeader);
      if (header_size >= 64 && header_size <= 128 && word(kNames + 1) == word(kNames + 2) &&
          table->Locate(std::string_view(bytes).substr(at))) {
        return table;
      }
    }
  }
  return nullptr;
}

bool GoTable::Locate(std::string_view module) {
  const auto word = [&](size_t index) { return Load<uint64_t>(module, 8 * index); };
  const std::string header = file_.ReadLoaded(word(kHeader), 16);
  const auto magic = Load<uint32_t>(header, 0);
  if ((magic != kMagicOf118 && magic != kMagicOf120) || Load<uint8_t>(header, 7) != 8 ||
      Load<uint64_t>(header, 8) + 1 != word(kIndex + 1)) {
    return false;
  }
  is_before_120_ = magic == kMagicOf118;
  instruction_size_ = Load<uint8_t>(header, 6);
  names_ = word(kNames);
  names_size_ = word(kNames + 1);
  units_ = word(kUnits);
  files_ = word(kFiles);
  values_ = word(kValues);
  functions_ = word(kFunctions);
  text_ = word(kText);
  data_ = word(is_before_120_ ? kDataOf118 : kDataOf120);
  const std::string index =
      file_.ReadLoaded(word(kIndex), std::min(word(kIndex + 1), kMaxLoadedBytes / 64) * 8);
  index_.resize(index.size() / sizeof(Entry));
  std::copy_n(index.data(), index_.size() * sizeof(Entry), reinterpret_cast<char*>(index_.data()));
  return !index_.empty();
}

// The last entry of the index only marks the end of the code.
std::optional<GoTable::Function> GoTable::Find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(index_, address - text_, {}, &Entry::code);
  if (after == index_.begin() || after == index_.end()) return std::nullopt;
  constexpr uint32_t kInlinedAtTable = 2, kInlinedCallsData = 3;
  const std::string bytes = file_.ReadLoaded(functions_ + after[-1].description, 256);
  const auto field = [&](size_t offset) { return Load<uint32_t>(bytes, offset); };
  // The fields are followed by the offsets of further tables, and then by those of data.
  const size_t end = is_before_120_ ? 40 : 44;
  const size_t tables = field(28), data = Load<uint8_t>(bytes, end - 1);
  if (bytes.size() < end || field(0) != after[-1].code) return std::nullopt;
  const uint32_t calls =
      data > kInlinedCallsData ? field(end + 4 * (tables + kInlinedCallsData)) : UINT32_MAX;
  const bool has_calls = tables > kInlinedAtTable && calls != UINT32_MAX;
  return Function{.begin = text_ + after[-1].code,
                  .size = after->code - after[-1].code,
                  .name = field(4),
                  .frame_sizes = field(16),
                  .files = field(20),
                  .lines = field(24),
                  .unit = field(32),
                  .flags = Load<uint8_t>(bytes, end - 3),
                  .inlined_at = has_calls ? field(end + size_t{4} * kInlinedAtTable) : 0,
                  .inlined_calls = data_ + calls};
}

// A table has pairs of steps: one of the value, with its sign in the lowest bit, and one in code.
int32_t GoTable::ValueAt(uint32_t table, uint64_t offset) const {
  for (size_t size = 256; table != 0 && size <= kLongestValues; size *= 16) {
    const std::string bytes = file_.ReadLoaded(values_ + table, size);
    std::string_view rest = bytes;
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0;;) {
      const std::optional<uint32_t> change = TakeVarint(rest), length = TakeVarint(rest);
      if (change == 0 && end != 0) return -1;
      if (!change || !length) break;
      value += *change % 2 != 0 ? ~(*change >> 1) : *change >> 1;
      end += uint64_t{*length} * instruction_size_;
      if (offset < end) return static_cast<int32_t>(value);
    }
  }
  return -1;
}

std::string GoTable::TextAt(uint64_t address) const {
  std::string text = file_.ReadLoaded(address, kLongestName);
  text.resize(std::min(text.find('\0'), text.size()));
  return text;
}

SourceFrame GoTable::PlaceOf(const Function& function, uint64_t offset) const {
  SourceFrame place{"", "", ValueAt(function.lines, offset), Language::kGo};
  if (const int32_t file = ValueAt(function.files, offset); file >= 0) {
    const uint64_t entry = units_ + 4 * (uint64_t{function.unit} + file);
    place.file = TextAt(files_ + Load<uint32_t>(file_.ReadLoaded(entry, 4), 0));
  }
  return place;
}

std::vector<SourceFrame> GoTable::Resolve(uint64_t address) const {
  const std::optional<Function> function = Find(address);
  if (!function) return {};
  std::vector<SourceFrame> frames;
  uint64_t offset = address - function->begin;
  // Each inlined call names an instruction whose line is that of the call.
  for (int32_t index = 0; (index = ValueAt(function->inlined_at, offset)) >= 0;) {
    const size_t size = is_before_120_ ? 20 : 16;
    const std::string call = file_.ReadLoaded(function->inlined_calls + index * size, size);
    const auto name = Load<uint32_t>(call, is_before_120_ ? 12 : 4);
    const auto site = Load<uint32_t>(call, is_before_120_ ? 16 : 8);
    // A later Go may keep these elsewhere. The function itself is then all that is known.
    if (name >= names_size_ || !TextAt(names_ + name - 1).empty() || site >= function->size ||
        frames.size() == kMostInlinedCalls) {
      return {{TextAt(names_ + function->name), "", -1, Language::kGo}};
    }
    frames.emplace_back(PlaceOf(*function, offset)).function = TextAt(names_ + name);
    offset = site;
  }
  frames.emplace_back(PlaceOf(*function, offset)).function = TextAt(names_ + function->name);
  return frames;
}

walk::UnwindRule GoTable::RuleAt(uint64_t address) const {
  using Kind = walk::UnwindRule::Kind;
  const std::optional<Function> function = Find(address);
  const int32_t size = function ? ValueAt(function->frame_sizes, address - function->begin) : -1;
  if (!function || size < 0 || size > INT32_MAX - 8) return {};
  if ((function->flags & Function::kIsOutermost) != 0) return {.kind = Kind::kOutermost};
  if ((function->flags & Function::kSwitchesStacks) != 0) {
    // These two leave a goroutine for the scheduler's stack, and never return.
    const std::string name = TextAt(names_ + function->name);
    const bool leaves = name == "runtime.mcall" || name == "runtime.morestack";
    return {.kind = leaves ? Kind::kOutermost : Kind::kUnsupported};
  }
  return walk::RuleOfGoFrame(size);
}

}  // namespace tailfin::symbols
