#include "common/process/symbols/process_symbols.hpp"

#include <algorithm>

namespace tailfin::symbols {
namespace {

// Beyond this many, those that the process has unloaded are let go.
constexpr size_t kManyModules = 512;

}  // namespace

ProcessSymbols::ProcessSymbols(ModuleStore& store, TargetFiles files)
    : store_(store), program_(files.LocateHeld("exe")), files_(std::move(files)) {}

PerfMap& ProcessSymbols::perf_map() {
  const std::lock_guard lock(mutex_);
  return perf_map_ ? *perf_map_ : perf_map_.emplace(files_);
}

void ProcessSymbols::HoldModules() {
  perf_map();
  const std::lock_guard lock(mutex_);
  HoldMapped();
}

void ProcessSymbols::HoldMapped() {
  const std::vector<Mapping> mappings = ReadMappings(files_);
  files_.Refresh();
  if (mappings.empty()) return;
  if (modules_.size() > held_code_.size() + kManyModules) {
    modules_.clear();
    held_code_.clear();
  }
  std::vector<Mapping> code;
  for (const Mapping& mapping : mappings) {
    if (!mapping.IsModuleCode()) continue;
    code.push_back(mapping);
    if (std::ranges::count(held_code_, mapping) == 0) {
      Keep(store_.OpenMapped(files_, mapping, mappings));
    }
  }
  held_code_ = std::move(code);
}

void ProcessSymbols::Adopt(std::shared_ptr<const Module> module) {
  const std::lock_guard lock(mutex_);
  if (modules_.size() > held_code_.size() + kManyModules) HoldMapped();
  Keep(std::move(module));
}

void ProcessSymbols::Keep(std::shared_ptr<const Module> module) {
  if (!module) return;
  // The first of a build id stays: a later one may be only what memory has of it.
  if (module->build_id().empty()) {
    modules_[module->path()] = module;
  } else {
    modules_.try_emplace(module->build_id(), module);
  }
}

std::shared_ptr<const Module> ProcessSymbols::Hold(const ModuleName& name) {
  const std::lock_guard lock(mutex_);
  const std::string& key = name.build_id.empty() ? name.path : name.build_id;
  // Without a build id, only the mappings tell that a path has a new file.
  if (name.build_id.empty() || !modules_.contains(key)) HoldMapped();
  if (const auto held = modules_.find(key); held != modules_.end()) return held->second;

  auto module = store_.OpenNamed(files_, name.path, name.build_id);
  if (!module && !name.build_id.empty()) {
    if (auto file = ElfFile::Open(files_.Reopen(program_));
        file && file->BuildId() == name.build_id) {
      module = std::make_shared<const Module>(std::move(file), files_, name.path);
    }
  }
  if (module && modules_.size() <= held_code_.size() + kManyModules) modules_[key] = module;
  return module;
}

std::vector<std::vector<SourceFrame>> ProcessSymbols::Resolve(
    const ModuleName& name, const std::vector<uint64_t>& addresses) {
  std::vector<std::vector<SourceFrame>> frames(addresses.size());
  if (name.path.empty()) {
    PerfMap& map = perf_map();
    map.Update();
    for (size_t index = 0; index < addresses.size(); ++index) {
      if (const auto function = map.Find(addresses[index])) frames[index] = {{*function}};
    }
  } else if (const auto module = Hold(name)) {
    for (size_t index = 0; index < addresses.size(); ++index) {
      frames[index] = module->Resolve(addresses[index]);
    }
  }
  return frames;
}

}  // namespace tailfin::symbols
