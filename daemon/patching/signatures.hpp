// What a function takes and gives in integer registers, from DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "daemon/symbols/elf_file.hpp"

namespace tailfin::patching {

// For one thread at a time.
class Signatures {
 public:
  // `file` must outlive this.
  explicit Signatures(const symbols::ElfFile& file);

  // As wire::FunctionPlan::signature; empty if the types do not tell which register holds what.
  std::string At(uint64_t address);

 private:
  struct Unit {
    uint64_t begin;
    uint64_t end;
    Dwarf_Die entry;
  };

  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_;
  std::vector<Unit> unread_units_;
  std::unordered_map<uint64_t, Dwarf_Die> functions_;  // By the start of each of their ranges.
};

}  // namespace tailfin::patching
