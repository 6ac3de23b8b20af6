// The names of the kernel's functions, from /proc/kallsyms.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tailfin::symbols {

class KernelSymbols {
 public:
  // The first call reads the file, which takes about a tenth of a second.
  static const KernelSymbols& Shared();
  // Whether the kernel shows this process its addresses.
  static bool AreVisible();

  explicit KernelSymbols(std::string_view kallsyms);

  // Empty if the address is in no function that was there at the reading.
  std::string_view NameOf(uint64_t address) const;

 private:
  struct Function {
    uint64_t address;
    uint32_t name;  // An offset in `names_`.
    uint32_t name_size;
  };

  std::vector<Function> functions_;  // By address.
  std::string names_;
};

}  // namespace tailfin::symbols
