#pragma once

#include <gelf.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/file.hpp"

namespace tailfin::symbols {

// No table or set of debug sections larger than this is loaded.
inline constexpr uint64_t kMaxLoadedBytes = uint64_t{1} << 30;

// An ELF file. It is read, never mapped, since its owner may cut it short at any time.
// What is damaged or missing reads as empty. For one thread at a time.
class ElfFile {
 public:
  // Null if it is no 64-bit ELF file.
  static std::unique_ptr<ElfFile> Open(Descriptor descriptor);
  // A 32-bit one will do too. It is good only for naming code.
  static std::unique_ptr<ElfFile> OpenAnyClass(Descriptor descriptor);
  // Not for a path that a process has chosen; see TargetFiles.
  static std::unique_ptr<ElfFile> Open(const std::string& path);
  // A second reader of the same file, for another thread. The two share one descriptor.
  std::unique_ptr<ElfFile> Reopen() const;

  int fd() const { return file_->fd(); }
  Elf* elf() const { return elf_.get(); }
  const GElf_Ehdr& header() const { return header_; }
  bool is_32_bit() const { return header_.e_ident[EI_CLASS] == ELFCLASS32; }
  const std::vector<GElf_Phdr>& segments() const { return segments_; }

  std::string BuildId() const;  // In hexadecimal.
  std::optional<GElf_Phdr> FindSegment(uint32_t type) const;
  std::vector<GElf_Shdr> Sections() const;
  std::optional<GElf_Shdr> FindSection(std::string_view name) const;

  std::string Read(uint64_t offset, uint64_t size) const;
  // At most `size` bytes, and none past the end of the segment that holds `address`.
  std::string ReadLoaded(uint64_t address, uint64_t size) const;

  // The dynamic symbols and their names, found without section headers.
  struct Symbols {
    std::string entries;  // Each is a GElf_Sym.
    std::string names;

    // Nothing unless the module itself defines it.
    std::optional<GElf_Sym> Find(std::string_view name) const;
  };
  Symbols DynamicSymbols() const;
  Symbols StaticSymbols() const;

 private:
  struct Closer {
    void operator()(Elf* elf) const { elf_end(elf); }
  };

  explicit ElfFile(std::shared_ptr<const File> file) : file_(std::move(file)) {}
  static std::unique_ptr<ElfFile> ReadHeaders(std::shared_ptr<const File> shared);
  std::string WidenSymbols(std::string entries) const;

  std::shared_ptr<const File> file_;  // Closing it never waits for the file.
  std::unique_ptr<Elf, Closer> elf_;
  GElf_Ehdr header_{};
  std::vector<GElf_Phdr> segments_;
};

// Whether a dynamic entry holds the address of a table that may lie next to the symbols.
bool IsTableAddress(int64_t dynamic_tag);

}  // namespace tailfin::symbols
