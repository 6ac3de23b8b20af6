#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "common/process/symbols/elf_file.hpp"

namespace tailfin::symbols {

// "ns::Type::name" for a C++ or Rust symbol, without parameters. The parts and copies that a
// compiler makes of a function, such as "name.cold", get the function's name.
std::string Demangle(std::string_view symbol);

// The functions of one module, sorted by address.
class SymbolTable {
 public:
  struct Function {
    uint64_t address = 0;
    uint64_t size = 0;
    std::string_view name;  // As the linker spells it.
    bool is_exported = false;
  };

  void Add(ElfFile::Symbols symbols);

  // Of several names for one function, the one that its callers most likely wrote.
  const Function* Find(uint64_t address) const;
  const Function* FindExport(std::string_view name) const;
  const std::vector<Function>& functions() const { return functions_; }

  uint64_t loaded_bytes() const;

 private:
  std::deque<std::string> names_;
  std::vector<Function> functions_;
};

}  // namespace tailfin::symbols
