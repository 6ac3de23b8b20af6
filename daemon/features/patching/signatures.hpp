// What a function takes and gives in integer registers, from DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <unordered_map>

#include "common/process/symbols/debug_files.hpp"

namespace tailfin::patching {

// For one thread at a time.
class Signatures {
 public:
  // `file` must outlive this.
  Signatures(const symbols::ElfFile& file, const symbols::TargetFiles& files);

  // As wire::FunctionPlan::signature; empty if the types do not tell which register holds what.
  std::string At(uint64_t address);

 private:
  struct Unit {
    uint64_t begin;
    uint64_t end;
    Dwarf_Die entry;
  };

  symbols::DwarfData dwarf_;
  std::vector<Unit> unread_units_;
  std::unordered_map<uint64_t, Dwarf_Die> functions_;  // By the start of each of their ranges.
};

}  // namespace tailfin::patching
