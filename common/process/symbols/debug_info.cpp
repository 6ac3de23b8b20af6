#include "common/process/symbols/debug_info.hpp"

#include <dwarf.h>

#include <algorithm>

#include "common/process/symbols/symbol_table.hpp"

namespace tailfin::symbols {
namespace {

constexpr int kMaxNesting = 256;
constexpr int kMaxScopes = 16;

// Empty if it has none.
std::string OwnName(Dwarf_Die& entry, std::initializer_list<unsigned> attributes) {
  for (const unsigned name : attributes) {
    Dwarf_Attribute attribute;
    const char* text = dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
    if (text != nullptr) return Demangle(text);
  }
  return {};
}

std::string LinkageName(Dwarf_Die& entry) {
  return OwnName(entry, {DW_AT_linkage_name, DW_AT_MIPS_linkage_name});
}

// The entry that stands where the source has it.
Dwarf_Die DeclarationOf(Dwarf_Die entry) {
  for (const unsigned link : {DW_AT_abstract_origin, DW_AT_abstract_origin, DW_AT_specification}) {
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (dwarf_formref_die(dwarf_attr(&entry, link, &attribute), &target) != nullptr) entry = target;
  }
  return entry;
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
    AddFunctions(dwarf_.FindFullUnit(unit), 0, found->second);
    std::ranges::sort(found->second, {}, &Range::begin);
  }
  return found->second;
}

// GCC gives no linkage name to what is local to one file, as most lambdas are.
std::string DebugInfo::NameOf(Dwarf_Die& function) {
  if (std::string name = LinkageName(function); !name.empty()) return name;
  if (std::string name = OwnName(function, {DW_AT_name}); !IsBareCallOperator(name)) return name;
  const Dwarf_Die declaration = DeclarationOf(function);
  std::string& name = operator_names_[declaration.addr];
  if (name.empty()) name = ScopedName(declaration, 0);
  return name;
}

std::string DebugInfo::ScopedName(Dwarf_Die entry, int depth) {
  const int tag = dwarf_tag(&entry);
  std::string name = tag == DW_TAG_subprogram ? LinkageName(entry) : "";
  if (!name.empty()) return name;
  name = OwnName(entry, {DW_AT_name});
  if (name.empty()) name = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{lambda}";
  entry = DeclarationOf(entry);
  const std::optional<Dwarf_Die> parent = depth < kMaxScopes ? ParentOf(entry) : std::nullopt;
  return parent ? ScopedName(*parent, depth + 1) + "::" + name : name;
}

// Blocks do not count. An entry lies after its parent and before that one's next sibling.
std::optional<Dwarf_Die> DebugInfo::ParentOf(Dwarf_Die& entry) {
  Dwarf_Die unit, scope, child;
  if (dwarf_diecu(&entry, &unit, nullptr, nullptr) == nullptr) return std::nullopt;
  std::vector<Dwarf_Off>& outermost = outermost_entries_[unit.addr];
  if (outermost.empty() && dwarf_child(&unit, &child) == 0) {
    do {
      outermost.push_back(dwarf_dieoffset(&child));
    } while (dwarf_siblingof(&child, &child) == 0);
  }
  const Dwarf_Off wanted = dwarf_dieoffset(&entry);
  const auto after = std::ranges::upper_bound(outermost, wanted);
  if (after == outermost.begin() ||
      dwarf_offdie(dwarf_cu_getdwarf(entry.cu), after[-1], &scope) == nullptr) {
    return std::nullopt;
  }
  std::optional<Dwarf_Die> parent;
  while (dwarf_dieoffset(&scope) < wanted && dwarf_child(&scope, &child) == 0) {
    if (dwarf_tag(&scope) != DW_TAG_lexical_block) parent = scope;
    do {
      scope = child;
    } while (dwarf_siblingof(&child, &child) == 0 && dwarf_dieoffset(&child) <= wanted);
  }
  return dwarf_dieoffset(&scope) == wanted ? parent : std::nullopt;
}

}  // namespace tailfin::symbols
