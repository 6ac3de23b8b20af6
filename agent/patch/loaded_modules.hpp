// The loader's list of modules, for the link thread.
#pragma once

#include <cstdint>
#include <functional>

#include "agent/platform/fork_lock.hpp"
#include "format/wire/patch_plan.hpp"

namespace tailfin::agent {

// Changes whenever a module is loaded or unloaded.
uint64_t CountModuleChanges(const ForkLock& held);

// Visits every module with code, but the agent and the kernel's. It stays loaded during its visit.
// `protection` is that of its code.
void ForEachModule(const ForkLock& held,
                   const std::function<void(const wire::LoadedModule&, int protection)>& visit);

// Whether a module imports or defines `brk` or `sbrk`, other than libc, the loader and the agent.
bool AnyModuleMovesBreak(const ForkLock& held);

}  // namespace tailfin::agent
