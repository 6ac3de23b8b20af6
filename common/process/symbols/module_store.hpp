#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/process/symbols/module.hpp"
#include "common/process/symbols/process_memory.hpp"
#include "common/process/symbols/target_files.hpp"

namespace tailfin::symbols {

// Finds the files behind the code of processes. Those that use one file, and have one view of the
// file system, share one Module. The most recently used stay loaded for the next short process. Any
// thread may call it.
class ModuleStore {
 public:
  // The daemon's own. It is never destroyed, since naming may still run as the daemon exits.
  static ModuleStore& Shared();

  // The module that `code`, one of `mappings`, belongs to; null if it is no ELF file. A deleted
  // file that the kernel will not hand out is rebuilt from the process's memory.
  std::shared_ptr<const Module> OpenMapped(const TargetFiles& files, const Mapping& code,
                                           const std::vector<Mapping>& mappings);

  // For a module that may be unloaded by now, or whose process may have ended. Null unless the
  // file has this build id, if one is given.
  std::shared_ptr<const Module> OpenNamed(const TargetFiles& files, const std::string& path,
                                          const std::string& build_id);

  // The module of a file that is open for reading; null if it is no ELF file.
  std::shared_ptr<const Module> OpenFile(Descriptor descriptor, const TargetFiles& files,
                                         const std::string& path);
  // The same if it is loaded already, and else null. It waits for no file.
  std::shared_ptr<const Module> FindLoaded(const TargetFiles& files, const FileVersion& version);
  // The module that was behind `code` at that time, if it is still loaded. The file may have been
  // overwritten since.
  std::shared_ptr<const Module> FindEarlier(const TargetFiles& files, const Mapping& code,
                                            int64_t mapped_at);

  // Lets go of the least recently used until the rest are few and small enough to keep for nobody.
  void Trim();

 private:
  // A build id would not do: any process could claim another's, and stripping keeps it. Nor
  // would the file alone, since its debug data depends on who looks for it, and where.
  using FileKey = std::pair<TargetFiles::View, FileVersion>;
  struct Loaded {
    std::weak_ptr<const Module> module;
    int64_t current_at = 0;  // The last time at which the file was found to be this version.
  };

  std::shared_ptr<const Module> FindOrAdd(Descriptor descriptor, const TargetFiles& files,
                                          const std::string& path);
  std::shared_ptr<const Module> Vdso();

  std::mutex mutex_;  // Never held while a file of a process is used, since that may not answer.
  std::map<FileKey, Loaded> open_;
  std::deque<std::shared_ptr<const Module>> recent_;
  std::shared_ptr<const Module> vdso_;
};

}  // namespace tailfin::symbols
