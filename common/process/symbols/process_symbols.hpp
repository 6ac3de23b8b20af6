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
  auto operator<=>(const ModuleName&) const = default;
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
  // The same for one that it may have unloaded. Null if the file is not to be had.
  std::shared_ptr<const Module> Hold(const ModuleName& name);
  // The same for one that somebody else has opened. Null is ignored.
  void Adopt(std::shared_ptr<const Module> module);

  // For each address its frames, innermost first; none if nothing names it.
  std::vector<std::vector<SourceFrame>> Resolve(const ModuleName& name,
                                                const std::vector<uint64_t>& addresses);

 private:
  PerfMap& perf_map();
  void HoldMapped();
  void Keep(std::shared_ptr<const Module> module);

  ModuleStore& store_;
  Descriptor program_;  // With O_PATH.
  std::mutex mutex_;    // Guards the rest, but not the use of the perf map.
  TargetFiles files_;
  std::vector<Mapping> held_code_;
  std::map<std::string, std::shared_ptr<const Module>> modules_;  // By build id, or else by path.
  std::optional<PerfMap> perf_map_;
};

}  // namespace tailfin::symbols
