// A foreign-function interface finds libc's functions with dlsym, which bypasses both the agent's
// exports and the imports that it has changed.
//
// dlopen and dlsym look at their return address to learn who calls. So wherever that matters, the
// hooks end in a tail call.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "agent/levels/level.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/import_hooks.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

constinit NextFunction<void*(void*, const char*)> next_dlsym{"dlsym"};
constinit NextFunction<void*(const char*, int)> next_dlopen{"dlopen"};

constinit thread_local bool has_opened_library = false;

// The host's next step is to call what it has looked up, so the library's hooks cannot wait.
[[gnu::noinline]] void HookOpenedLibrary() {
  has_opened_library = false;
  const ErrnoKept errno_kept;
  if (CurrentLevel() != wire::Level::kOutside) RefreshImports();
}

// After an attach the usual search finds libc's function, whoever asks.
[[gnu::noinline]] bool IsHookedImport(const char* name) {
  return AreImportsHooked() && std::ranges::any_of(AllHooks(), [&](const HookEntry& entry) {
           return strcmp(entry.next->name(), name) == 0;
         });
}

[[gnu::noinline]] void* LookUpHooked(void* library, const char* name) {
  void* const found = next_dlsym(library, name);
  for (const HookEntry& entry : AllHooks()) {
    if (entry.use == HookEntry::kAlways && entry.next->address() == found) {
      return reinterpret_cast<void*>(entry.hook);
    }
  }
  const LookupFilter filter = lookup_filter;
  return filter != nullptr && found != nullptr ? filter(name, found) : found;
}

}  // namespace

extern "C" void* tailfin_dlsym(void* library, const char* name) {
  // The usual way to find the next function would lead back here.
  if (!next_dlsym.is_known()) next_dlsym.Set(dlvsym(RTLD_NEXT, "dlsym", kFirstGlibc));
  if (has_opened_library) HookOpenedLibrary();
  const bool minds_caller =
      library == RTLD_NEXT || (library == RTLD_DEFAULT && !IsHookedImport(name));
  if (minds_caller || CurrentLevel() == wire::Level::kOutside) {
    return next_dlsym(library, name);
  }
  return LookUpHooked(library, name);
}
TAILFIN_HOOK(dlsym, kAlways);

extern "C" void* tailfin_dlopen(const char* path, int flags) {
  has_opened_library = AreImportsHooked();
  return next_dlopen(path, flags);
}
TAILFIN_IMPORT_HOOK(dlopen, kAlways);

}  // namespace tailfin::agent
