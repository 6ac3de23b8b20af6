// The list of hooks, which the linker puts together from the files that define them.
#pragma once

#include <span>

#include "agent/core/next_function.hpp"

namespace tailfin::agent {

struct alignas(32) HookEntry {
  enum Use {
    kAlways,
    kOnlyExported,  // It matters only where the library is preloaded.
  };

  NextSymbol* next;
  void (*hook)();
  Use use;
};

std::span<const HookEntry> AllHooks();
// Hooks the modules that have been loaded since HookImports, if that is on.
void RefreshImports();
bool AreImportsHooked();

}  // namespace tailfin::agent

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names.

// For a function `tailfin_NAME` with C linkage, which passes its call on to `next_NAME`.
#define TAILFIN_IMPORT_HOOK(name, use)                                                      \
  [[gnu::section("tailfin_hooks"), gnu::used, gnu::retain]] static HookEntry entry_##name { \
    &next_##name, reinterpret_cast<void (*)()>(tailfin_##name), HookEntry::use              \
  }

// The same, and exports it as `symbol`.
#define TAILFIN_HOOK_AS(symbol, name, use)                                                       \
  extern "C"                                                                                     \
      [[gnu::alias("tailfin_" #name),                                                            \
        gnu::visibility("default")]] decltype(tailfin_##name) tailfin_export_##name asm(symbol); \
  TAILFIN_IMPORT_HOOK(name, use)
#define TAILFIN_HOOK(name, use) TAILFIN_HOOK_AS(#name, name, use)

// NOLINTEND(bugprone-macro-parentheses)
