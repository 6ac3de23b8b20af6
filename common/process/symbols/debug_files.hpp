// Finds and opens debug data, among the files of the process and nowhere else.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <string>

#include "common/process/symbols/elf_file.hpp"
#include "common/process/symbols/target_files.hpp"

namespace tailfin::symbols {

// The separate debug file of the module at `path`, by build id or debug link.
std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& module, const TargetFiles& files,
                                       const std::string& path);

// The table of symbols that Fedora and its kin keep in stripped files, as `.gnu_debugdata`.
std::unique_ptr<ElfFile> UnpackEmbeddedSymbols(const ElfFile& module);

// A file's DWARF, with the part that dwz has moved to a file that several share. Left to itself,
// libdw would open whatever the first names as the second.
class DwarfData {
 public:
  // `file` must outlive this.
  DwarfData(const ElfFile& file, const TargetFiles& files);

  // Null if there is none, it is too large, or its shared part is missing.
  Dwarf* get() const { return dwarf_.get(); }
  uint64_t loaded_bytes() const { return loaded_bytes_; }

  // The entry that has the unit's functions. After `-gsplit-dwarf` that is in a `.dwo` file, which
  // the unit only names. Call it once for each unit.
  Dwarf_Die FindFullUnit(Dwarf_Die unit);

 private:
  struct Closer {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  using Handle = std::unique_ptr<Dwarf, Closer>;

  Handle Load(const ElfFile& file);

  void MakeRoomBehindStrings(const ElfFile& file);

  const TargetFiles files_;
  uint64_t loaded_bytes_ = 0;
  std::string strings_;  // `.debug_str`, if the file may have split units.
  std::unique_ptr<ElfFile> shared_file_;
  Handle shared_;
  Handle dwarf_;
};

}  // namespace tailfin::symbols
