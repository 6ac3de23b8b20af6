// HotSpot's -XX options, in its own table of them. Only after ReadVmLayout; if that has failed,
// none is found.
#pragma once

#include <string_view>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

class VmFlag {
 public:
  static constexpr uint32_t kDefaultOrigin = 0;

  static size_t Count() { return Load<size_t>(vm.flag.count); }
  explicit VmFlag(size_t index) : entry_(Load(vm.flag.all) + index * vm.flag.size) {}

  Address entry() const { return entry_; }
  // Empty for the entry that ends the table.
  std::string_view name() const;
  Address value_address() const { return Load(entry_ + vm.flag.value); }
  // HotSpot's number for who has set it.
  uint32_t origin() const { return Load<uint32_t>(entry_ + vm.flag.origin) & 15; }

 private:
  Address entry_;
};

// The value of a boolean option.
bool IsVmFlagOn(std::string_view name);
// That of an option that takes text; null if it has none.
const char* VmFlagText(std::string_view name);
// Sets a boolean option, unless the user has chosen its value.
void SetVmFlag(std::string_view name, bool value);

}  // namespace tailfin::jvm
