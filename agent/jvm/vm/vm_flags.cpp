#include "agent/jvm/vm/vm_flags.hpp"

#include <optional>

namespace tailfin::jvm {
namespace {

std::optional<VmFlag> Find(std::string_view name) {
  if (!vm.is_known) return std::nullopt;
  for (size_t index = 0; index < VmFlag::Count(); ++index) {
    if (VmFlag(index).name() == name) return VmFlag(index);
  }
  return std::nullopt;
}

}  // namespace

std::string_view VmFlag::name() const {
  const char* const text = Load<const char*>(entry_ + vm.flag.name);
  return text != nullptr ? text : "";
}

bool IsVmFlagOn(std::string_view name) {
  const std::optional<VmFlag> flag = Find(name);
  return flag && Load<bool>(flag->value_address());
}

const char* VmFlagText(std::string_view name) {
  const std::optional<VmFlag> flag = Find(name);
  return flag ? Load<const char*>(flag->value_address()) : nullptr;
}

void SetVmFlag(std::string_view name, bool value) {
  const std::optional<VmFlag> flag = Find(name);
  if (flag && flag->origin() == VmFlag::kDefaultOrigin) {
    *reinterpret_cast<bool*>(flag->value_address()) = value;
  }
}

}  // namespace tailfin::jvm
