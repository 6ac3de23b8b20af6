#include "common/process/symbols/kernel_symbols.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "common/base/file.hpp"
#include "common/settings/words.hpp"

namespace tailfin::symbols {
namespace {

constexpr const char* kKallsyms = "/proc/kallsyms";

}  // namespace

const KernelSymbols& KernelSymbols::Shared() {
  // Never destroyed, since other threads may still use it as the program exits.
  static const auto& symbols = *new KernelSymbols(ReadWholeFile(kKallsyms).value_or(""));
  return symbols;
}

// Hidden addresses are all zero. So are those of some variables, which come first.
bool KernelSymbols::AreVisible() {
  static const bool are_visible = [] {
    std::ifstream lines(kKallsyms);
    for (std::string address, kind, rest; lines >> address >> kind && std::getline(lines, rest);) {
      if (kind == "T") return address.find_first_not_of('0') != std::string::npos;
    }
    return false;
  }();
  return are_visible;
}

// Each line is as "ffffffff81000000 T _stext", and a module's name may follow.
KernelSymbols::KernelSymbols(std::string_view kallsyms) {
  for (; !kallsyms.empty(); kallsyms = SplitAt('\n', kallsyms).second) {
    const auto [digits, rest] = SplitAt(' ', SplitAt('\n', kallsyms).first);
    const auto [kind, name_and_module] = SplitAt(' ', rest);
    const std::string_view name = SplitAt('\t', name_and_module).first;
    uint64_t address = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), address, 16);
    // The padding before each function has a symbol too.
    if (address == 0 || kind.find_first_of("tTwW") != 0 || name.starts_with("__pfx_")) continue;
    functions_.push_back(
        {address, static_cast<uint32_t>(names_.size()), static_cast<uint32_t>(name.size())});
    names_ += name;
  }
  std::ranges::stable_sort(functions_, {}, &Function::address);
  functions_.shrink_to_fit();
  names_.shrink_to_fit();
}

std::string_view KernelSymbols::NameOf(uint64_t address) const {
  constexpr uint64_t kLongestFunction = 64 << 10;
  const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::address);
  if (after == functions_.begin() || address - after[-1].address > kLongestFunction) return {};
  return std::string_view(names_).substr(after[-1].name, after[-1].name_size);
}

}  // namespace tailfin::symbols
