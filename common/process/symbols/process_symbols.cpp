#include "common/process/symbols/process_symbols.hpp"
#include "common/process/symbols/generated_names.hpp"

#include <algorithm>
#include <filesystem>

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

// The program's path stays known after the process has ended.
bool ProcessSymbols::IsNode() const {
  std::error_code unknown;
  const std::string name =
      std::filesystem::read_symlink(PathOf(program_.get()), unknown).filename();
  const std::string_view word = std::string_view(name).substr(0, name.find(' '));
  return word == "node" || word == "nodejs";
}

void ProcessSymbols::HoldModules() {
  perf_map();
  const std::lock_guard lock(mutex_);
  HoldMapped();
}

bool ProcessSymbols::TryToHoldProgram() {
  const FileVersion version = FileVersion::Of(program_.get(), false);
  if (!version.IsRecent()) return true;
  const int64_t now = FileVersion::Now();
  const std::lock_guard lock(mutex_);
  const auto module = store_.FindLoaded(files_, version);
  if (module) Keep(module->path(), module, now, false);
  return module != nullptr;
}

void ProcessSymbols::HoldProgram() {
  std::error_code unknown;
  const std::string path = std::filesystem::read_symlink(PathOf(program_.get()), unknown);
  const int64_t now = FileVersion::Now();
  const std::lock_guard lock(mutex_);
  Keep(path, store_.OpenFile(files_.Reopen(program_), files_, path), now, false);
}

bool ProcessSymbols::HoldsTooMany() const {
  return by_build_id_.size() + std::max(by_path_.size(), by_trace_id_.size()) >
         held_code_.size() + kManyModules;
}

void ProcessSymbols::HoldMapped() {
  const int64_t now = FileVersion::Now();
  const std::vector<Mapping> mappings = ReadMappings(files_);
  files_.Refresh();
  if (mappings.empty()) return;
  if (HoldsTooMany()) {
    by_build_id_.clear();
    by_path_.clear();
    by_trace_id_.clear();
    held_code_.clear();
  }
  const uint64_t program = FileVersion::Of(program_.get(), false).inode;
  std::vector<Mapping> code;
  for (const Mapping& mapping : mappings) {
    if (!mapping.IsModuleCode()) continue;
    code.push_back(mapping);
    if (std::ranges::count(held_code_, mapping) == 0) {
      Keep(mapping.path, store_.OpenMapped(files_, mapping, mappings), now,
           mapping.is_deleted || mapping.inode == program || mapping.inode == 0);
    }
  }
  held_code_ = std::move(code);
}

void ProcessSymbols::Adopt(const ModuleName& name, std::shared_ptr<const Module> module) {
  if (!module) return;
  const std::lock_guard lock(mutex_);
  if (HoldsTooMany()) HoldMapped();
  if (name.build_id.empty()) {
    by_trace_id_[name.trace_id] = std::move(module);
  } else {
    by_build_id_.try_emplace(name.build_id, std::move(module));
  }
}

void ProcessSymbols::Keep(const std::string& path, std::shared_ptr<const Module> module,
                          int64_t opened_at, bool cannot_have_changed) {
  if (!module) return;
  // The first of a build id stays: a later one may be only what memory has of it.
  if (!module->build_id().empty()) {
    by_build_id_.try_emplace(module->build_id(), module);
    return;
  }
  // A time in the future is by the clock of another machine, and says nothing.
  const int64_t changed_at = module->version().changed_at;
  const bool is_known = !cannot_have_changed && changed_at <= FileVersion::Now();
  by_path_[path] = {std::move(module), is_known ? changed_at : 0, opened_at};
}

std::shared_ptr<const Module> ProcessSymbols::Hold(const ModuleName& name) {
  const std::lock_guard lock(mutex_);
  return name.build_id.empty() ? HoldByTime(name) : HoldByBuildId(name);
}

std::shared_ptr<const Module> ProcessSymbols::HoldByBuildId(const ModuleName& name) {
  if (!by_build_id_.contains(name.build_id)) HoldMapped();
  if (const auto held = by_build_id_.find(name.build_id); held != by_build_id_.end()) {
    return held->second;
  }
  auto module = store_.OpenNamed(files_, name.path, name.build_id);
  if (!module) {
    if (auto file = ElfFile::Open(files_.Reopen(program_));
        file && file->BuildId() == name.build_id) {
      module = std::make_shared<const Module>(std::move(file), files_, name.path);
    }
  }
  if (module && !HoldsTooMany()) by_build_id_[name.build_id] = module;
  return module;
}

std::shared_ptr<const Module> ProcessSymbols::HoldByTime(const ModuleName& name) {
  if (const auto held = by_trace_id_.find(name.trace_id); held != by_trace_id_.end()) {
    return held->second;
  }
  const int64_t now = FileVersion::Now();
  const int64_t time = name.loaded_at > 0 ? std::min(name.loaded_at, now) : now;
  const auto find = [&] {
    const auto seen = by_path_.find(name.path);
    return seen != by_path_.end() && seen->second.Covers(time) ? seen->second.module : nullptr;
  };
  std::shared_ptr<const Module> module = find();
  if (!module) {
    // A library that was overwritten and loaded again has the same mapping as before.
    std::erase_if(held_code_, [&](const Mapping& code) { return code.path == name.path; });
    HoldMapped();
    module = find();
  }
  if (!module && !HoldsTooMany()) {
    Keep(name.path, store_.OpenNamed(files_, name.path, ""), now, false);
    module = find();
  }
  if (module && !HoldsTooMany()) by_trace_id_[name.trace_id] = module;
  return module;
}

std::vector<std::vector<SourceFrame>> ProcessSymbols::Resolve(
    const ModuleName& name, const std::vector<uint64_t>& addresses) {
  std::vector<std::vector<SourceFrame>> frames(addresses.size());
  if (name.path.empty()) {
    PerfMap& map = perf_map();
    map.Update();
    for (size_t index = 0; index < addresses.size(); ++index) {
      if (const auto function = map.Find(addresses[index])) {
        frames[index] = {ParseGeneratedName(*function)};
      } else if (map.empty() && IsNode()) {
        frames[index] = {{std::string(kUnnamedJavaScript)}};
      }
    }
  } else if (const auto module = Hold(name)) {
    for (size_t index = 0; index < addresses.size(); ++index) {
      frames[index] = module->Resolve(addresses[index]);
    }
  }
  return frames;
}

}  // namespace tailfin::symbols
