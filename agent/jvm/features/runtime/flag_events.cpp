#include "agent/jvm/features/runtime/flag_events.hpp"

#include <algorithm>
#include <array>

#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

struct FlagType {
  std::string_view vm_name;
  std::string_view event;
  FieldKind kind;
};

// In the order of HotSpot's own numbers for them.
constexpr std::array<FlagType, 8> kFlagTypes{{
    {"bool", "jdk.BooleanFlag", FieldKind::kBool},
    {"int", "jdk.IntFlag", FieldKind::kInt},
    {"uint", "jdk.UnsignedIntFlag", FieldKind::kUnsignedInt},
    {"intx", "jdk.LongFlag", FieldKind::kLong},
    {"uintx", "jdk.UnsignedLongFlag", FieldKind::kUnsignedLong},
    {"uint64_t", "jdk.UnsignedLongFlag", FieldKind::kUnsignedLong},
    {"size_t", "jdk.UnsignedLongFlag", FieldKind::kUnsignedLong},
    {"double", "jdk.DoubleFlag", FieldKind::kDouble},
}};

constexpr std::array<std::string_view, 9> kOrigins{
    "Default",          "Command line", "Environment variable",
    "Config file",      "Management",   "Ergonomic",
    "Attach on demand", "Internal",     "JImage resource"};

// Null for a flag that holds text. Before JDK 16 the JVM keeps the name of the type.
const FlagType* TypeAt(Address field) {
  const size_t index = vm.version >= 16 ? Load<uint32_t>(field)
                                        : std::ranges::find(kFlagTypes, Load<const char*>(field),
                                                            &FlagType::vm_name) -
                                              kFlagTypes.begin();
  return index < kFlagTypes.size() ? &kFlagTypes[index] : nullptr;
}

uint64_t WordAt(Address value, FieldKind kind) {
  if (kind == FieldKind::kBool) return Load<bool>(value) ? 1 : 0;
  if (kind == FieldKind::kInt) return int64_t{Load<int32_t>(value)};
  return kind == FieldKind::kUnsignedInt ? Load<uint32_t>(value) : Load<uint64_t>(value);
}

}  // namespace

void EmitFlags(agent::Writer& writer) {
  const Place type_field = FindVmField(vm.version < 11 ? "Flag::_type" : "JVMFlag::_type");
  if (type_field == kAbsent) return;
  for (size_t index = 0; index < VmFlag::Count(); ++index) {
    const VmFlag flag(index);
    const uint32_t origin = flag.origin();
    if (origin == VmFlag::kDefaultOrigin || origin >= kOrigins.size() || flag.name().empty())
      continue;
    const FlagType* const flag_type = TypeAt(flag.entry() + type_field);
    if (flag_type == nullptr) continue;
    agent::EventType* const type = agent::RegisterType(
        {flag_type->event},
        {{"name", FieldKind::kString}, {"value", flag_type->kind}, {"origin", FieldKind::kString}});
    if (type == nullptr) continue;
    writer.Emit(*type, {agent::Text(flag.name()),
                        agent::Number(WordAt(flag.value_address(), flag_type->kind)),
                        agent::Text(kOrigins[origin])});
  }
}

}  // namespace tailfin::jvm
