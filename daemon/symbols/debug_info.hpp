#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/symbols/elf_file.hpp"

namespace tailfin::symbols {

struct SourceFrame {
  std::string function;
  std::string file = {};
  int32_t line = -1;
  bool operator==(const SourceFrame&) const = default;
};

// The separate debug file of the module at `path`, by build id or debug link, as the process under
// `root` or this one sees the file system. Only local files are tried.
std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& module, const std::string& root,
                                       const std::string& path);

// Lines and inlined calls, from DWARF. For one thread at a time.
class DebugInfo {
 public:
  // `file` must outlive this.
  explicit DebugInfo(const ElfFile& file);

  uint64_t loaded_bytes() const { return loaded_bytes_; }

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

  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
  uint64_t loaded_bytes_ = 0;
  // Our own indexes: Clang writes none for units, and libdw would search a whole unit each time.
  Ranges units_;
  std::unordered_map<Dwarf_Off, Ranges> functions_;
};

}  // namespace tailfin::symbols
