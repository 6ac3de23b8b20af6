// The functions of one module, under the names that people would type.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/process/symbols/module.hpp"
#include "daemon/features/patching/signatures.hpp"

namespace tailfin::patching {

struct NamedFunction {
  uint64_t address = 0;
  std::string_view symbol;
  std::string name;        // As stacks show it.
  std::string plain_name;  // As it is written in a call; empty if that is the same.
};

// Any thread may call it.
class FunctionIndex {
 public:
  // The most recently used are kept.
  static std::shared_ptr<const FunctionIndex> Of(
      const std::shared_ptr<const symbols::Module>& module);

  explicit FunctionIndex(std::shared_ptr<const symbols::Module> module);

  const symbols::Module& module() const { return *module_; }
  // By address. Of the names of one function, the best comes first.
  const std::vector<NamedFunction>& functions() const { return functions_; }
  // The name of the function that the loader stores at this address; empty if there is none.
  std::string_view ImportAt(uint64_t address) const;
  bool has_text_relocations() const { return has_text_relocations_; }
  std::string SignatureAt(uint64_t address) const;

 private:
  void ReadDynamicSection(const symbols::ElfFile& file, const symbols::ElfFile::Symbols& symbols);

  std::shared_ptr<const symbols::Module> module_;
  std::unique_ptr<symbols::ElfFile> debug_file_;  // The module's own unless there is a better.
  symbols::SymbolTable symbols_;
  std::vector<NamedFunction> functions_;
  std::map<uint64_t, std::string> imports_;
  bool has_text_relocations_ = false;

  mutable std::mutex signatures_mutex_;
  mutable std::optional<Signatures> signatures_;
};

}  // namespace tailfin::patching
