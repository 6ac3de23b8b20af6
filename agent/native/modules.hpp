// The native modules of this process, as artifacts.
//
// Nothing records what is loaded where, so nothing can be out of date after dlopen or dlclose. Each
// walk asks the loader's lock-free index, and knows a module by what is in its headers at that
// moment. A module that has a frame on this thread's stack cannot be unloaded meanwhile.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "agent/core/writer.hpp"
#include "format/wire/unwind.hpp"

namespace tailfin::agent {

// The views point into the module and the loader. `cache_id` is its trace id.
struct NativeModule : wire::LoadedCode {
  std::string_view path;
  std::string_view build_id;  // Raw bytes.

  wire::TraceId id() const { return cache_id; }
  void Announce(Writer& writer) const;
};

// For one walk. Neither locks nor allocates.
class ModuleFinder {
 public:
  // Null for generated code. The result lasts until two other modules have been found.
  const NativeModule* Find(uint64_t address);

 private:
  std::array<std::optional<NativeModule>, 2> found_;
  size_t newest_ = 0;
};

}  // namespace tailfin::agent
