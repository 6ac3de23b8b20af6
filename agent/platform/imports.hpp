// Reads a loaded module's dynamic section, and changes its imports: the entries of its global
// offset table, and other words through which it calls the functions of other modules.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <string_view>

namespace tailfin::agent {

// Hold it to change imports, or one thread could make a page read-only again while another writes
// to it. Take it last: its holder must wait for no other lock. A forked child finds it free.
class ImportLock {
 public:
  ImportLock();
  ImportLock(const ImportLock&) = delete;
  ImportLock& operator=(const ImportLock&) = delete;
  ~ImportLock();
};

// A word that the loader fills with a function's address. Use it only while its module is loaded.
struct Import {
  void* value() const { return __atomic_load_n(word, __ATOMIC_RELAXED); }
  // Does nothing if the word holds something else by now, or cannot be written.
  void Replace(void* expected, void* replacement) const;

  void** word;
  bool is_lazy;       // Until the first call it may lead into its own module, and on to the loader.
  bool is_protected;  // The loader makes it read-only.
};

class DynamicSection {
 public:
  explicit DynamicSection(const dl_phdr_info& module);

  // Null unless the module defines a function of that name. Unlike dlsym, it takes no lock, and
  // never gives the stub by which a program that is not position-independent calls it.
  void* FindFunction(std::string_view name) const;
  void* FindVariable(std::string_view name) const;
  // Whether the module is linked to a library of that name.
  bool Needs(std::string_view library) const;
  void ForEachImport(const std::function<void(std::string_view name, Import import)>& visit) const;

 private:
  bool IsDefined(uint32_t symbol, std::string_view name, int type) const;
  uint32_t FindSymbol(std::string_view name, int type) const;
  void* AddressOf(uint32_t symbol) const;

  const dl_phdr_info& module_;
  uintptr_t entries_[DT_NUM] = {};
  const Elf64_Dyn* first_entry_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  size_t relative_relocations_ = 0;
};

}  // namespace tailfin::agent
