#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/process/symbols/debug_files.hpp"
#include "common/process/symbols/source_frame.hpp"

namespace tailfin::symbols {

// Whether this is a lambda or another function object, with nothing to tell it from the next.
inline bool IsBareCallOperator(std::string_view name) { return name.starts_with("operator()"); }

// Lines and inlined calls, from DWARF. For one thread at a time.
class DebugInfo {
 public:
  // `file` must outlive this.
  DebugInfo(const ElfFile& file, const TargetFiles& files);

  uint64_t loaded_bytes() const { return dwarf_.loaded_bytes(); }

  // Innermost first; empty if nothing describes the address.
  std::vector<SourceFrame> Find(uint64_t address);

 private:
  struct Range {
    uint64_t begin;
    uint64_t end;
    Dwarf_Die entry;
  };
  using Ranges = std::vector<Range>;

  static void AddRanges(Dwarf_Die entry, Ranges& ranges);
  static void AddFunctions(Dwarf_Die parent, int depth, Ranges& ranges);
  static Range* FindRange(Ranges& ranges, uint64_t address);
  Ranges& FunctionsOf(Dwarf_Die unit);
  std::string NameOf(Dwarf_Die& function);
  std::string ScopedName(Dwarf_Die entry, int depth);
  std::optional<Dwarf_Die> ParentOf(Dwarf_Die& entry);

  DwarfData dwarf_;
  // Our own indexes: Clang writes none for units, and libdw would search a whole unit each time.
  Ranges units_;
  std::unordered_map<Dwarf_Off, Ranges> functions_;
  // By the address of a unit's entry and of a function's, since two files may share an offset.
  std::unordered_map<void*, std::vector<Dwarf_Off>> outermost_entries_;
  std::unordered_map<void*, std::string> operator_names_;
};

}  // namespace tailfin::symbols
