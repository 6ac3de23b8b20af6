// The native modules of this process, as artifacts.
//
// Nothing records what is loaded where, so nothing can be out of date after dlopen or dlclose. Each
// walk asks the loader's lock-free index, and knows a module by what is in its headers at that
// moment. A module that has a frame on this thread's stack cannot be unloaded meanwhile.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "agent/core/writer.hpp"
#include "agent/native/return_thunks.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::agent {

inline constexpr size_t kMaxBuildIdSize = 64;

// The views point into the module and the loader. `cache_id` is its trace id.
struct NativeModule : walk::LoadedCode {
  std::string_view path;
  std::string_view build_id;  // Raw bytes.
  bool is_permanent = false;

  wire::TraceId id() const { return cache_id; }
  std::array<char, 2 * kMaxBuildIdSize + 1> BuildIdText() const;
  void Announce(Writer& writer) const;
};

// Call it once, before the rest.
void FindPermanentModules();
NativeModule DescribeModule(const dl_phdr_info& info);

// For a module that a ModuleFinder has given.
bool IsAgentModule(const NativeModule& module);

// Makes the daemon read the events that named a module for the first time, and so open its file
// before a plug-in is unloaded and deleted. Call it within a Writer, before a walk.
void WakeDaemonForNewModules();

// Finds the modules of one stack walk. It neither locks nor allocates.
class ModuleFinder {
 public:
  // Null for generated code. The result lasts until two other modules have been found.
  const NativeModule* Find(uint64_t address);
  static uint64_t RealReturn(uint64_t pc) { return return_thunks.RealReturn(pc); }

 private:
  std::array<std::optional<NativeModule>, 2> found_;
  size_t newest_ = 0;
};

}  // namespace tailfin::agent
