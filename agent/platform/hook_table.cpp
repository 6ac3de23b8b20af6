#include "agent/platform/hook_table.hpp"

#include <atomic>
#include <vector>

#include "agent/platform/import_hooks.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {

// The linker's names for the bounds of the section. A build for a sanitizer has no hooks, and
// both are then null.
[[gnu::weak, gnu::visibility("hidden")]] extern HookEntry first_hook[] asm("__start_tailfin_hooks");
[[gnu::weak,
  gnu::visibility("hidden")]] extern HookEntry end_of_hooks[] asm("__stop_tailfin_hooks");

namespace {

constinit ImportHooks imports;
constinit bool has_set_imports = false;
// Its store releases `imports` to the load in RefreshImports.
constinit std::atomic<bool> are_imports_hooked{false};

// The program may have another library's hook in front of libc, which then stays behind ours.
std::vector<ImportHook> ListImportHooks() {
  std::vector<ImportHook> hooks;
  for (const HookEntry& entry : AllHooks()) {
    if (entry.use != HookEntry::kAlways) continue;
    const LibraryFunction original = FindLibraryFunction(entry.next->name());
    if (original.address == nullptr) continue;
    entry.next->Set(original.address);
    hooks.push_back({entry.next->name(),
                     original.address,
                     reinterpret_cast<void*>(entry.hook),
                     false,
                     {original.module}});
  }
  return hooks;
}

}  // namespace

std::span<const HookEntry> AllHooks() { return {first_hook, end_of_hooks}; }

void FindNextFunctions() {
  const ErrnoKept errno_kept;
  for (const HookEntry& entry : AllHooks()) entry.next->address();
}

void HookImports(bool is_on) {
  if (is_on == are_imports_hooked) return;
  if (has_set_imports) {
    imports.Suspend(!is_on);
  } else {
    imports.Set(ListImportHooks());
  }
  has_set_imports = true;
  are_imports_hooked = is_on;
}

void RefreshImports() {
  if (are_imports_hooked) imports.Refresh();
}

bool AreImportsHooked() { return are_imports_hooked; }

}  // namespace tailfin::agent
