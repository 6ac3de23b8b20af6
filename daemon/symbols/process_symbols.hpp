#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/symbols/module_store.hpp"
#include "daemon/symbols/perf_map.hpp"

namespace tailfin::symbols {

// A module as a recording names it. Both are empty for generated code.
struct ModuleName {
  std::string path;
  std::string build_id;
  auto operator<=>(const ModuleName&) const = default;
};

// Names the code of one process, also after it has unloaded that code or ended. For one thread at a
// time. Making one is cheap; the rest reads files.
class ProcessSymbols {
 public:
  ProcessSymbols(ModuleStore& store, pid_t pid);
  ~ProcessSymbols() { store_.Trim(); }

  // Opens what the process has loaded now, before anybody can delete it.
  void HoldModules();

  // For each address its frames, innermost first; none if nothing names it.
  std::vector<std::vector<SourceFrame>> Resolve(const ModuleName& name,
                                                const std::vector<uint64_t>& addresses);

 private:
  std::shared_ptr<const Module> Find(const ModuleName& name);
  void Hold(std::shared_ptr<const Module> module);

  ModuleStore& store_;
  pid_t pid_;
  Descriptor program_;
  std::vector<Mapping> held_code_;
  std::map<std::string, std::shared_ptr<const Module>> modules_;  // By build id, or else by path.
  std::optional<PerfMap> perf_map_;
};

}  // namespace tailfin::symbols
