// The loader's list of modules, for the link thread.
#pragma once

#include <cstdint>
#include <functional>

#include "format/wire/patch_plan.hpp"

namespace tailfin::agent {

// Keeps fork waiting for a moment. glibc does not release the lock on its list in a child, and the
// child must also find every probe either made or not.
class ForkHeld {
 public:
  ForkHeld();
  ForkHeld(const ForkHeld&) = delete;
  ForkHeld& operator=(const ForkHeld&) = delete;
  ~ForkHeld();

  static void ResetInChild();
};

// Changes whenever a module is loaded or unloaded.
uint64_t CountModuleChanges(const ForkHeld& held);

// Visits every module with code, but the agent and the kernel's. It stays loaded during its visit.
// `protection` is that of its code.
void ForEachModule(const ForkHeld& held,
                   const std::function<void(const wire::LoadedModule&, int protection)>& visit);

}  // namespace tailfin::agent
