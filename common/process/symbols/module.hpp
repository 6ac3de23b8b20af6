#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/process/symbols/debug_info.hpp"
#include "common/process/symbols/elf_file.hpp"
#include "common/process/symbols/go_table.hpp"
#include "common/process/symbols/module_content.hpp"
#include "common/process/symbols/symbol_table.hpp"
#include "common/walk/native/unwind_table.hpp"

namespace tailfin::symbols {

// An executable or library, held so that it can be read after its file is deleted. Making one
// reads little; tables and debug data are loaded on first use. Any thread may call it, and
// unwinding never waits for naming. Addresses count as the module's own symbol table does.
class Module {
 public:
  // `path` is the one in `files`, where its debug data is looked for too.
  Module(std::unique_ptr<ElfFile> file, TargetFiles files, std::string path);

  const TargetFiles& files() const { return files_; }
  const std::string& path() const { return path_; }
  const std::string& build_id() const { return content_.build_id(); }
  const FileVersion& version() const { return content_.version(); }
  uint64_t entry() const { return file().header().e_entry; }
  bool is_go() const { return is_go_; }
  // Roughly how much memory its names take now.
  uint64_t loaded_bytes() const { return loaded_bytes_; }
  uint64_t copied_bytes() const { return content_.copied_bytes(); }
  // Its sections are not for concurrent use.
  const ElfFile& file() const { return content_.file(); }

  // The address of the code that the loader maps from this offset in the file.
  std::optional<uint64_t> AddressOfCode(uint64_t file_offset) const;

  const walk::UnwindTable& unwind_table() const;
  // Null unless it is a Go program whose table can be read.
  const GoTable* go_table() const;

  // The function at `address`, after those inlined into it there; never empty. Nameless code is
  // called "libx.so+0x1a40" after the start of its function, and so is all code of a file that was
  // overwritten before its names were read. The first call can take seconds.
  std::vector<SourceFrame> Resolve(uint64_t address) const;
  // Only the last of those, from the symbol tables alone, which load far sooner than debug data.
  std::string NameFunction(uint64_t address) const;

 private:
  struct Names {
    std::unique_ptr<ElfFile> file;  // The separate debug file, or else the module's own.
    SymbolTable symbols;
    std::optional<DebugInfo> debug_info;
  };

  void LoadUnwindTable() const;
  void IndexFrames(const GElf_Shdr& section) const;
  Names LoadNames(bool with_debug_info) const;
  std::vector<SourceFrame> Look(Names& names, uint64_t address) const;

  ModuleContent content_;
  TargetFiles files_;
  std::string path_;
  bool is_go_;
  std::optional<GElf_Shdr> frames_section_;
  std::vector<GElf_Shdr> go_data_;

  mutable std::once_flag table_loaded_;
  mutable std::deque<std::string> table_bytes_;
  mutable std::vector<walk::UnwindTable::Entry> own_index_;
  mutable walk::UnwindTable table_;
  mutable std::unique_ptr<GoTable> go_table_;

  mutable std::atomic<uint64_t> loaded_bytes_{0};  // A figure only; it orders nothing.
  mutable std::mutex names_mutex_;
  mutable std::optional<Names> names_;
  mutable std::optional<Names> symbol_names_;
  mutable std::unordered_map<uint64_t, std::vector<SourceFrame>> resolved_;
};

}  // namespace tailfin::symbols
