// The table that Go's linker leaves in every program for the runtime's own tracebacks, and that
// stripping does not remove. It has each function's name, lines, inlined calls and frame size.
//
// A large program's table takes tens of megabytes, so only its index is kept in memory. Any thread
// may call it.
#pragma once

#include <memory>
#include <vector>

#include "common/process/symbols/elf_file.hpp"
#include "common/process/symbols/source_frame.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::symbols {

class GoTable {
 public:
  // Null unless the file has the table of Go 1.18 or later. `file` must outlive the result, and
  // `data` are the sections in which the runtime's description of the program may lie.
  static std::unique_ptr<GoTable> Open(const ElfFile& file, const std::vector<GElf_Shdr>& data);

  uint64_t loaded_bytes() const { return index_.size() * sizeof(Entry); }

  // Innermost first; none for code that Go's linker has not seen, such as C.
  std::vector<SourceFrame> Resolve(uint64_t address) const;
  walk::UnwindRule RuleAt(uint64_t address) const;

 private:
  struct Entry {
    uint32_t code;         // From the start of the text.
    uint32_t description;  // From `functions_`.
  };
  struct Function;

  explicit GoTable(const ElfFile& file) : file_(file) {}
  bool Locate(std::string_view module);
  std::optional<Function> Find(uint64_t address) const;
  // Each of a function's tables gives a number for every instruction; -1 if it has none.
  int32_t ValueAt(uint32_t table, uint64_t offset) const;
  std::string TextAt(uint64_t address) const;
  SourceFrame PlaceOf(const Function& function, uint64_t offset) const;

  const ElfFile& file_;
  bool is_before_120_ = false;
  // The addresses of the table's parts, of the code, and of the data that functions refer to.
  uint64_t names_ = 0, units_ = 0, files_ = 0, values_ = 0, functions_ = 0, text_ = 0, data_ = 0;
  uint64_t names_size_ = 0;
  uint8_t instruction_size_ = 1;
  std::vector<Entry> index_;
};

}  // namespace tailfin::symbols
