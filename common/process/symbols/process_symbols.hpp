#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/process/symbols/module_store.hpp"
#include "common/process/symbols/perf_map.hpp"

namespace tailfin::symbols {

// A module as a recording names it. Both are empty for generated code.
struct ModuleName {
  std::string path;
  std::string build_id;
  // Without a build id, these tell the files apart that have had one path. The first differs for
  // each loading, and the second is a time at which the process had the module, or 0 for now.
  uint64_t trace_id = 0;
  int64_t loaded_at = 0;
};

// Names the code of one process, also after it has unloaded that code or ended. Making or
// destroying one waits for no file; the rest reads files. Holding is quick, and any thread may do
// it while one thread resolves.
class ProcessSymbols {
 public:
  ProcessSymbols(ModuleStore& store, TargetFiles files);
  ~ProcessSymbols() { store_.Trim(); }

  // Opens what the process has loaded now, before anybody can delete it.
  void HoldModules();
  // Holds the program if that takes no reading. Gives false if it has yet to be read, and might be
  // overwritten as soon as the process ends; then call HoldProgram without delay.
  bool TryToHoldProgram();
  void HoldProgram();
  // Opens a module that it may have unloaded. Null if the file is not to be had.
  std::shared_ptr<const Module> Hold(const ModuleName& name);
  // Holds one that somebody else has opened. Null is ignored.
  void Adopt(const ModuleName& name, std::shared_ptr<const Module> module);

  // For each address its frames, innermost first; none if nothing names it.
  std::vector<std::vector<SourceFrame>> Resolve(const ModuleName& name,
                                                const std::vector<uint64_t>& addresses);

 private:
  // A file without a build id, and a stretch of time in which its path is known to have led to it.
  struct Sighting {
    bool Covers(int64_t time) const { return module && from <= time && time <= until; }

    std::shared_ptr<const Module> module;
    int64_t from = 0;
    int64_t until = 0;
  };

  PerfMap& perf_map();
  bool IsNode() const;
  void HoldMapped();
  // `cannot_have_changed` is for a file that nobody could write to since the process mapped it.
  void Keep(const std::string& path, std::shared_ptr<const Module> module, int64_t opened_at,
            bool cannot_have_changed);
  std::shared_ptr<const Module> HoldByBuildId(const ModuleName& name);
  std::shared_ptr<const Module> HoldByTime(const ModuleName& name);
  bool HoldsTooMany() const;

  ModuleStore& store_;
  Descriptor program_;  // With O_PATH.
  std::mutex mutex_;    // Guards the rest, but not the use of the perf map.
  TargetFiles files_;
  std::vector<Mapping> held_code_;
  std::map<std::string, std::shared_ptr<const Module>> by_build_id_;
  // These two are for modules without a build id.
  std::map<std::string, Sighting> by_path_;
  std::map<uint64_t, std::shared_ptr<const Module>> by_trace_id_;
  std::optional<PerfMap> perf_map_;
};

}  // namespace tailfin::symbols
