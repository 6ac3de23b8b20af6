// Keeps a module's content apart from whatever is later written over it.
//
// An open descriptor outlasts a deletion, but not `cp`, which writes into the same file as soon as
// the program has ended. Names are read later than that. So a small file that is being worked on is
// copied to memory, and any other is checked after each reading.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/process/symbols/elf_file.hpp"
#include "common/process/symbols/file_version.hpp"

namespace tailfin::symbols {

// All copies together take no more memory than this.
inline constexpr uint64_t kMostCopiedBytes = 32 << 20;

class ModuleContent {
 public:
  explicit ModuleContent(std::unique_ptr<ElfFile> file);
  ModuleContent(const ModuleContent&) = delete;
  ModuleContent& operator=(const ModuleContent&) = delete;
  ~ModuleContent();

  const ElfFile& file() const { return *file_; }
  // That of the original, when it was opened.
  const FileVersion& version() const { return version_; }
  const std::string& build_id() const { return build_id_; }
  uint64_t copied_bytes() const { return copied_bytes_; }

  // Whether what has been read from `file` so far is the content that was opened. Any thread may
  // ask.
  bool IsIntact() const;

 private:
  void CopyToMemory();

  std::unique_ptr<ElfFile> file_;
  const FileVersion version_;
  const std::string build_id_;
  uint64_t copied_bytes_ = 0;
  uint32_t checksum_ = 0;  // Only for a file that is not copied.
};

}  // namespace tailfin::symbols
