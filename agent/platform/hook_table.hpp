// The table of hooks, which the linker puts together from the files of agent/hooks.
//
// A hook stands in front of a function of libc with which a host could see the agent, or come to
// harm by it. It lets the agent step back first, and then makes the call.
//
// Where the library comes before libc in the loader's search, it exports the hooks under libc's
// names. After an attach it changes the imports of each module instead. Only an inline system call
// gets past both.
#pragma once

#include <span>

#include "agent/platform/next_function.hpp"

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
// Looks up the function behind each hook. Call it as the library loads, because signal handlers and
// vfork children call hooks, and neither may call dlsym.
void FindNextFunctions();

// Sends the imports of every module to the hooks, or back to libc. It is for a library that does
// not come before libc. One thread at a time calls it.
void HookImports(bool is_on);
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
