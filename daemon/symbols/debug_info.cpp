#include "daemon/symbols/debug_info.hpp"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "daemon/symbols/symbol_table.hpp"

namespace tailfin::symbols {
namespace {

constexpr int kMaxNesting = 256;
constexpr std::string_view kDebugFolder = "/usr/lib/debug";

uint32_t Checksum(const ElfFile& file) {
  uLong sum = 0;
  std::string part;
  for (uint64_t at = 0; !(part = file.Read(at, 1 << 20)).empty(); at += part.size()) {
    sum = crc32(sum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return sum;
}

// libdw loads and inflates every debug section at once.
uint64_t InflatedSize(const ElfFile& file) {
  uint64_t size = 0;
  for (const GElf_Shdr& section : file.Sections()) {
    if ((section.sh_flags & SHF_ALLOC) != 0 || section.sh_type != SHT_PROGBITS) continue;
    GElf_Chdr inflated{};
    inflated.ch_size = section.sh_size;
    if ((section.sh_flags & SHF_COMPRESSED) != 0) {
      const std::string bytes = file.Read(section.sh_offset, sizeof inflated);
      std::memcpy(&inflated, bytes.data(), bytes.size());
    }
    size += std::min(inflated.ch_size, kMaxLoadedBytes + 1);
  }
  return size;
}

std::string NameOf(Dwarf_Die& function) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    const char* text = dwarf_formstring(dwarf_attr_integrate(&function, name, &attribute));
    if (text != nullptr) return Demangle(text);
  }
  return {};
}

std::optional<Dwarf_Word> NumberOf(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

SourceFrame PlaceOf(Dwarf_Die& unit, uint64_t address) {
  SourceFrame place;
  Dwarf_Line* line = dwarf_getsrc_die(&unit, address);
  if (line == nullptr) return place;
  if (const char* file = dwarf_linesrc(line, nullptr, nullptr)) place.file = file;
  if (dwarf_lineno(line, &place.line) != 0 || place.line == 0) place.line = -1;
  return place;
}

SourceFrame CallSiteOf(Dwarf_Die& unit, Dwarf_Die& call) {
  SourceFrame place;
  Dwarf_Files* files = nullptr;
  const auto index = NumberOf(call, DW_AT_call_file);
  if (index && dwarf_getsrcfiles(&unit, &files, nullptr) == 0) {
    if (const char* file = dwarf_filesrc(files, *index, nullptr, nullptr)) place.file = file;
  }
  place.line = static_cast<int32_t>(NumberOf(call, DW_AT_call_line).value_or(-1));
  return place;
}

// Adds the inlined calls under `scope` that hold `address`, innermost first.
bool AddInlinedCalls(Dwarf_Die scope, uint64_t address, int depth, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  if (depth > kMaxNesting || dwarf_child(&scope, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_lexical_block && AddInlinedCalls(child, address, depth + 1, calls)) {
      return true;
    }
    if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) > 0) {
      AddInlinedCalls(child, address, depth + 1, calls);
      calls.push_back(child);
      return true;
    }
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

}  // namespace

std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& module, const std::string& root,
                                       const std::string& path) {
  const std::string id = module.BuildId();
  std::vector<std::string> candidates;
  if (id.size() > 2) {
    candidates.push_back(
        fmt::format("{}/.build-id/{}/{}.debug", kDebugFolder, id.substr(0, 2), id.substr(2)));
  }
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(module.elf(), &checksum)) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    candidates.push_back(folder + ".debug/" + link);
    candidates.push_back(fmt::format("{}{}{}", kDebugFolder, folder, link));
    if (folder + link != path) candidates.push_back(folder + link);
  }
  for (const std::string& prefix : {root, std::string()}) {
    for (const std::string& candidate : candidates) {
      auto file = ElfFile::Open(prefix + candidate);
      if (file && (id.empty() ? Checksum(*file) == checksum : file->BuildId() == id)) return file;
    }
  }
  return nullptr;
}

DebugInfo::DebugInfo(const ElfFile& file) {
  const uint64_t size = InflatedSize(file);
  if (size > kMaxLoadedBytes) return;
  loaded_bytes_ = size;
  dwarf_.reset(dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr));
  Dwarf_CU* unit = nullptr;
  Dwarf_Die entry;
  while (dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0) {
    AddRanges(entry, units_);
  }
  std::ranges::sort(units_, {}, &Range::begin);
}

std::vector<SourceFrame> DebugInfo::Find(uint64_t address) {
  Range* unit = FindRange(units_, address);
  if (unit == nullptr) return {};
  std::vector<SourceFrame> frames = {PlaceOf(unit->entry, address)};
  Range* function = FindRange(FunctionsOf(unit->entry), address);
  if (function == nullptr) return frames;

  std::vector<Dwarf_Die> calls;
  AddInlinedCalls(function->entry, address, 0, calls);
  for (Dwarf_Die& call : calls) {
    frames.back().function = NameOf(call);
    if (frames.back().function.empty()) frames.pop_back();
    frames.push_back(CallSiteOf(unit->entry, call));
  }
  frames.back().function = NameOf(function->entry);
  return frames;
}

void DebugInfo::AddRanges(Dwarf_Die entry, Ranges& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &begin, &end)) > 0;) {
    // Linkers move the code that they discard to address 0 or 1.
    if (begin > 1 && begin < end) ranges.push_back({begin, end, entry});
  }
}

void DebugInfo::AddFunctions(Dwarf_Die parent, int depth, Ranges& ranges) {
  Dwarf_Die child;
  if (depth > kMaxNesting || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) AddRanges(child, ranges);
    if (tag != DW_TAG_inlined_subroutine) AddFunctions(child, depth + 1, ranges);
  } while (dwarf_siblingof(&child, &child) == 0);
}

DebugInfo::Range* DebugInfo::FindRange(Ranges& ranges, uint64_t address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &Range::begin);
  return after != ranges.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

DebugInfo::Ranges& DebugInfo::FunctionsOf(Dwarf_Die unit) {
  const auto [found, is_new] = functions_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    AddFunctions(unit, 0, found->second);
    std::ranges::sort(found->second, {}, &Range::begin);
  }
  return found->second;
}

}  // namespace tailfin::symbols
