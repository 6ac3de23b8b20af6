#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/symbols/debug_files.hpp"

namespace tailfin::symbols {

struct SourceFrame {
  std::string function;
  std::string file = {};
  int32_t line = -1;
  bool operator==(const SourceFrame&) const = default;
};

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

  DwarfData dwarf_;
  // Our own indexes: Clang writes none for units, and libdw would search a whole unit each time.
  Ranges units_;
  std::unordered_map<Dwarf_Off, Ranges> functions_;
};

}  // namespace tailfin::symbols
