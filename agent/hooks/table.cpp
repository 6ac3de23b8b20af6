#include "agent/hooks/table.hpp"

#include <atomic>
#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/hooks/hooks.hpp"
#include "agent/native/import_hooks.hpp"

namespace tailfin::agent {

// The linker's names for the bounds of the section.
[[gnu::visibility("hidden")]] extern HookEntry first_hook[] asm("__start_tailfin_hooks");
[[gnu::visibility("hidden")]] extern HookEntry end_of_hooks[] asm("__stop_tailfin_hooks");

namespace {

constinit ImportHooks imports;
constinit bool has_set_imports = false;
// Its store releases `imports` to the load in RefreshImports.
constinit std::atomic<bool> are_imports_hooked{false};

// Signal handlers and vfork children call hooks, and dlsym is for neither.
[[gnu::constructor(110)]] void FindNextFunctions() {
  const ErrnoKept errno_kept;
  for (const HookEntry& entry : AllHooks()) entry.next->address();
}

// The program may have another library's hook in front of libc, which then stays behind ours.
std::vector<ImportHook> ListImportHooks() {
  std::vector<ImportHook> hooks;
  for (const HookEntry& entry : AllHooks()) {
    if (entry.use != HookEntry::kAlways) continue;
    const LibraryFunction original = FindLibraryFunction(entry.next->name());
    if (original.address == nullptr) continue;
    entry.next->Set(original.address);
    hooks.push_back({entry.next->name(), original.address, reinterpret_cast<void*>(entry.hook),
                     false, original.module});
  }
  return hooks;
}

class LateModules final : public Component {
 public:
  void Configure(const settings::Settings& /*settings*/) override {}
  void Stop() override {}
  void Tick() override {
    if (++ticks_ % 8 == 0) RefreshImports();
  }

 private:
  uint32_t ticks_ = 0;
};

constinit LateModules late_modules;

[[gnu::constructor(200)]] void AddLateModules() { AddComponent(late_modules); }

}  // namespace

std::span<const HookEntry> AllHooks() { return {first_hook, end_of_hooks}; }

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
