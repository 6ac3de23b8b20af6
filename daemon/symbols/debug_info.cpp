#include "daemon/symbols/debug_info.hpp"

#include <dwarf.h>

#include <algorithm>

#include "daemon/symbols/symbol_table.hpp"

namespace tailfin::symbols {
namespace {

constexpr int kMaxNesting = 256;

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

DebugInfo::DebugInfo(const ElfFile& file, const TargetFiles& files) : dwarf_(file, files) {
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
