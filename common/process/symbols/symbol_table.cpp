#include "common/process/symbols/symbol_table.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <tuple>

// Or the header declares a basename that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace tailfin::symbols {
namespace {

auto Preference(const SymbolTable::Function& function) {
  return std::tuple(function.size == 0, !function.is_exported, function.name.find_first_not_of('_'),
                    function.name.size(), function.name);
}

std::string_view WithoutCompilerSuffix(std::string_view name) {
  for (const std::string_view suffix :
       {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."}) {
    const size_t at = name.find(suffix);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = name.substr(at + suffix.size());
    if (rest.empty() || rest[0] == '.' || (rest[0] >= '0' && rest[0] <= '9')) {
      name = name.substr(0, at);
    }
  }
  return name;
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  std::string name(WithoutCompilerSuffix(symbol.substr(0, symbol.find("@GLIBC"))));
  const std::unique_ptr<char, decltype(&free)> plain(cplus_demangle(name.c_str(), DMGL_AUTO), free);
  return plain ? plain.get() : name;
}

void SymbolTable::Add(ElfFile::Symbols symbols) {
  const std::string& names = names_.emplace_back(std::move(symbols.names));
  for (size_t at = 0; at + sizeof(GElf_Sym) <= symbols.entries.size(); at += sizeof(GElf_Sym)) {
    GElf_Sym symbol;
    std::memcpy(&symbol, &symbols.entries[at], sizeof symbol);
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    if (symbol.st_name >= names.size() || names[symbol.st_name] == '\0') continue;
    functions_.push_back({.address = symbol.st_value,
                          .size = symbol.st_size,
                          .name = &names[symbol.st_name],
                          .is_exported = GELF_ST_BIND(symbol.st_info) != STB_LOCAL});
  }
  std::ranges::sort(functions_, [](const Function& left, const Function& right) {
    return left.address != right.address ? left.address < right.address
                                         : Preference(left) < Preference(right);
  });
}

const SymbolTable::Function* SymbolTable::Find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::address);
  if (after == functions_.begin()) return nullptr;
  const Function& best =
      *std::ranges::lower_bound(functions_, after[-1].address, {}, &Function::address);
  // Assembly often states no size, so such a symbol names only its own address.
  return address - best.address < std::max<uint64_t>(best.size, 1) ? &best : nullptr;
}

uint64_t SymbolTable::loaded_bytes() const {
  uint64_t size = functions_.size() * sizeof(Function);
  for (const std::string& names : names_) size += names.size();
  return size;
}

const SymbolTable::Function* SymbolTable::FindExport(std::string_view name) const {
  const auto found = std::ranges::find_if(functions_, [&](const Function& function) {
    return function.is_exported && function.name == name;
  });
  return found == functions_.end() ? nullptr : &*found;
}

}  // namespace tailfin::symbols
