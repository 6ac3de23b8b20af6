#include "common/process/python/code_objects.hpp"

#include <algorithm>

namespace tailfin::python {
namespace {

constexpr size_t kMostBytesKept = 4 << 20, kLongestBytecode = 4 << 20;

// From 3.11 on. Each entry begins with a byte that has its high bit set, a kind and a length.
std::vector<LineRange> DecodeLocations(std::string_view table, int32_t line) {
  enum Kind { kFirstOneLine = 10, kNoColumns = 13, kLong = 14, kNoLine = 15 };
  std::vector<LineRange> ranges;
  uint32_t end = 0;
  for (size_t at = 0; at < table.size();) {
    const auto first = static_cast<uint8_t>(table[at++]);
    const int kind = first >> 3 & 15;
    int64_t step = kind >= kFirstOneLine && kind < kNoColumns ? kind - kFirstOneLine : 0;
    if (kind == kNoColumns || kind == kLong) {
      uint64_t number = 0;
      for (int shift = 0, more = 1; more != 0 && at < table.size() && shift < 32; shift += 6) {
        number |= static_cast<uint64_t>(table[at] & 63) << shift;
        more = table[at++] & 64;
      }
      step = static_cast<int64_t>(number >> 1) * (number % 2 != 0 ? -1 : 1);
    }
    while (at < table.size() && (table[at] & 0x80) == 0) ++at;
    line = static_cast<int32_t>(line + step);
    end += 2 * ((first & 7) + 1);
    const int32_t shown = kind == kNoLine ? -1 : line;
    if (!ranges.empty() && ranges.back().line == shown) ranges.pop_back();
    ranges.push_back({end, shown});
  }
  return ranges;
}

}  // namespace

std::string ModuleOfFile(std::string_view path) {
  constexpr std::string_view kFrozen = "<frozen ", kPackage = "/__init__";
  if (path.starts_with(kFrozen) && path.ends_with('>'))
    return std::string(path.substr(kFrozen.size(), path.size() - kFrozen.size() - 1));
  if (path.ends_with(".py")) path.remove_suffix(3);
  if (path.ends_with(kPackage)) path.remove_suffix(kPackage.size());
  size_t root = path.rfind("-packages/");
  if (root == std::string_view::npos) root = path.rfind("/python3.");
  const size_t slash = root != std::string_view::npos ? path.find('/', root + 1) : root;
  std::string name(path.substr((slash != std::string_view::npos ? slash : path.rfind('/')) + 1));
  std::ranges::replace(name, '/', '.');
  return name;
}

// Up to 3.10 the table has pairs of steps, in bytecode and in lines. 3.9 changes the line after the
// bytecode of a pair, and 3.10 before it.
std::vector<LineRange> DecodeLines(int minor, std::string_view table, int32_t first_line) {
  if (minor >= 11) return DecodeLocations(table, first_line);
  constexpr int8_t kNoLine = -128;
  std::vector<LineRange> ranges;
  uint32_t end = 0;
  int64_t line = first_line;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto step = static_cast<int8_t>(table[at + 1]);
    const bool has_line = minor == 9 || step != kNoLine;
    end += static_cast<uint8_t>(table[at]);
    const int64_t before = line;
    if (has_line) line += step;
    ranges.push_back({end, static_cast<int32_t>(minor == 9 ? before : has_line ? line : -1)});
  }
  if (minor == 9) ranges.push_back({UINT32_MAX, static_cast<int32_t>(line)});
  return ranges;
}

bool CodeObject::Holds(int64_t offset) const {
  return offset >= -2 && (offset < 0 || static_cast<uint64_t>(offset) <= size_);
}

bool CodeObject::ReturnsAt(int64_t offset) const {
  return std::ranges::binary_search(returns_, offset);
}

const std::shared_ptr<const symbols::SourceFrame>& CodeObject::FrameAt(int64_t offset) {
  const auto range = std::ranges::upper_bound(lines_, offset, {}, &LineRange::end);
  int32_t line = offset < 0 ? first_line_ : range != lines_.end() ? range->line : -1;
  if (line <= 0) line = -1;
  std::shared_ptr<const symbols::SourceFrame>& frame = frames_[line];
  if (!frame) {
    frame = std::make_shared<const symbols::SourceFrame>(
        symbols::SourceFrame{name_, file_, line, symbols::Language::kPython});
  }
  return frame;
}

void CodeObjects::BeginStack() {
  ++stacks_;
  if (bytes_ <= kMostBytesKept) return;
  known_.clear();
  bytes_ = 0;
}

CodeObject* CodeObjects::Find(Address address, bool is_in_use) {
  const auto found = known_.find(address);
  if (found != known_.end() && (is_in_use || found->second.checked_in_ == stacks_))
    return &found->second;

  const Layout& layout = objects_.layout();
  const std::string fields = objects_.Read(address, layout.code.lines + sizeof(Address));
  const Address type = ValueAt(fields, layout.header() - sizeof(Address));
  if (code_type_ == 0 && objects_.IsTypeNamed(type, "code")) code_type_ = type;
  // The allocator overwrites only the first word of what it frees, which is a count of references.
  if (type == 0 || type != code_type_) return nullptr;
  const std::array<uint64_t, 4> identity{
      ValueAt(fields, layout.code.name), ValueAt(fields, layout.code.file),
      ValueAt(fields, layout.code.lines), ValueAt<uint32_t>(fields, layout.code.first_line)};
  if (found != known_.end() && found->second.identity_ == identity) {
    found->second.checked_in_ = stacks_;
    return &found->second;
  }

  CodeObject code;
  const std::string name = objects_.Text(identity[0]);
  if (name.empty() || bytes_ > 16 * kMostBytesKept) return nullptr;
  code.identity_ = identity;
  code.checked_in_ = stacks_;
  code.file_ = objects_.Text(identity[1]);
  code.name_ = ModuleOfFile(code.file_) + '.' + name;
  code.first_line_ = static_cast<int32_t>(identity[3]);
  code.lines_ = DecodeLines(layout.minor, objects_.Bytes(identity[2]), code.first_line_);
  if (layout.minor >= 11) {
    code.size_ = std::min(2 * ValueAt(fields, layout.header()), kLongestBytecode);
    const std::string bytecode = objects_.Read(address + layout.code.bytecode, code.size_);
    for (size_t at = 0; at + 1 < bytecode.size(); at += 2) {
      // The second of the two opcodes, if it is another, has an argument.
      const auto opcode = static_cast<uint8_t>(bytecode[at]);
      const auto [plain, other] = layout.return_opcodes;
      if (opcode == plain ? bytecode[at + 1] == 0 : opcode == other) code.returns_.push_back(at);
      // Only the making of cells comes before it.
      if (opcode == layout.generator_opcode && code.returns_.empty() && at < 64)
        code.returns_ = {static_cast<uint32_t>(at), static_cast<uint32_t>(at + 2)};
    }
  }
  bytes_ += sizeof code + 4 * (code.name_.size() + code.file_.size()) +
            code.lines_.size() * sizeof(LineRange) + code.returns_.size() * sizeof(uint32_t);
  return &(known_[address] = std::move(code));
}

}  // namespace tailfin::python
