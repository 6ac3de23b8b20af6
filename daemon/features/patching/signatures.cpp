#include "daemon/features/patching/signatures.hpp"

#include <dwarf.h>

#include <optional>

#include "format/wire/patch_plan.hpp"

namespace tailfin::patching {
namespace {

constexpr size_t kMaxArguments = 16;
constexpr size_t kIntegerRegisters = 6;
constexpr size_t kFloatRegisters = 8;
constexpr int kMaxIndirections = 8;

template <class Visit>
void ForEachRange(Dwarf_Die entry, const Visit& visit) {
  Dwarf_Addr base = 0, begin = 0, end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &begin, &end)) > 0;) {
    visit(begin, end);
  }
}

std::optional<Dwarf_Die> Referenced(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute;
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, name, &attribute), &entry) == nullptr) {
    return std::nullopt;
  }
  return entry;
}

// Nothing for a structure and the like, after which the use of registers is not known.
std::optional<char> KindOf(Dwarf_Die owner) {
  std::optional<Dwarf_Die> type = Referenced(owner, DW_AT_type);
  for (int step = 0; step < kMaxIndirections; ++step) {
    const int peeled = type ? dwarf_peel_type(&*type, &*type) : 1;
    if (peeled > 0) return wire::kNoValue;
    if (peeled < 0 || !type) break;
    const int tag = dwarf_tag(&*type);
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
        tag == DW_TAG_rvalue_reference_type) {
      return wire::kPointerValue;
    }
    if (tag == DW_TAG_enumeration_type && dwarf_hasattr(&*type, DW_AT_type) != 0) {
      type = Referenced(*type, DW_AT_type);
      continue;
    }
    const int size = dwarf_bytesize(&*type);
    if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) || size < 1 || size > 8) break;
    Dwarf_Attribute attribute;
    Dwarf_Word encoding = DW_ATE_signed;
    dwarf_formudata(dwarf_attr(&*type, DW_AT_encoding, &attribute), &encoding);
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float) return wire::kNoValue;
    if (encoding == DW_ATE_boolean) return wire::kBoolValue;
    const bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    return static_cast<char>((is_signed ? 'a' : '1') + size - 1);
  }
  return std::nullopt;
}

std::string SignatureOf(Dwarf_Die function) {
  const std::optional<char> result = KindOf(function);
  if (!result) return "";
  std::string signature(1, *result);
  size_t integers = 0, floats = 0;
  Dwarf_Die child;
  for (int end = dwarf_child(&function, &child); end == 0 && signature.size() <= kMaxArguments;
       end = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack) return "";
    if (dwarf_tag(&child) != DW_TAG_formal_parameter) continue;
    const std::optional<char> kind = KindOf(child);
    if (!kind) return "";
    if (*kind == wire::kNoValue ? ++floats > kFloatRegisters : ++integers > kIntegerRegisters)
      break;
    signature += *kind;
  }
  return signature;
}

}  // namespace

Signatures::Signatures(const symbols::ElfFile& file, const symbols::TargetFiles& files)
    : dwarf_(file, files) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die entry;
  while (dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0) {
    ForEachRange(entry, [&](uint64_t begin, uint64_t end) {
      unread_units_.push_back({begin, end, entry});
    });
  }
}

std::string Signatures::At(uint64_t address) {
  for (const Unit& unit : unread_units_) {
    if (functions_.contains(address)) break;
    if (address < unit.begin || address >= unit.end) continue;
    Dwarf_Die entry = unit.entry;
    const auto note = [](Dwarf_Die* function, void* self) -> int {
      ForEachRange(*function, [&](uint64_t begin, uint64_t) {
        static_cast<Signatures*>(self)->functions_.emplace(begin, *function);
      });
      return DWARF_CB_OK;
    };
    dwarf_getfuncs(&entry, note, this, 0);
    std::erase_if(unread_units_, [&](const Unit& other) { return other.entry.addr == entry.addr; });
    break;
  }
  const auto found = functions_.find(address);
  // With line tables only, no function has a type or parameters.
  if (found == functions_.end()) return "";
  const std::string signature = SignatureOf(found->second);
  const bool is_described = signature.size() > 1 ||
                            dwarf_hasattr_integrate(&found->second, DW_AT_type) != 0 ||
                            dwarf_hasattr_integrate(&found->second, DW_AT_prototyped) != 0;
  return is_described ? signature : "";
}

}  // namespace tailfin::patching
