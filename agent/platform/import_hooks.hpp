// Sends the calls that modules make of a library function to a hook, by changing their imports.
//
// It works the same at launch and after an attach, costs nothing until it is asked for, and leaves
// nothing behind. A hook must stay harmless for ever all the same: a thread may be inside it, and
// the host may have copied its address.
#pragma once

#include <link.h>

#include <array>
#include <atomic>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tailfin::agent {

// The definition that the loader binds a name to.
struct LibraryFunction {
  void* address = nullptr;  // Null if there is none.
  const void* module = nullptr;
  bool is_in_program = false;
  bool is_permanent = false;  // Its module is sure to have come with the program, and so stays.
};

LibraryFunction FindLibraryFunction(std::string_view name);

struct ImportHook {
  std::string_view name;  // Of static storage.
  void* original;
  void* replacement;
  // HotSpot's own allocations and mutexes are usually left out, since Java's events cover what they
  // serve.
  bool includes_jvm = false;
  std::array<const void*, 4> skipped_modules = {};

  bool operator==(const ImportHook&) const = default;
};

// What dlsym gives in the place of `found`, so that a foreign-function interface calls a
// hook too. Each value of this can be called, so it has no partner.
using LookupFilter = void* (*)(std::string_view name, void* found);
inline constinit std::atomic<LookupFilter> lookup_filter{nullptr};

class ImportHooks {
 public:
  // Replaces the earlier hooks. An empty list removes them all.
  void Set(std::vector<ImportHook> hooks);
  // Call it from time to time, to hook the modules that have been loaded since. Gives true if
  // modules have come or gone.
  bool Refresh();
  // Hooks them at once, for a LoadListener. Gives false if one of them may bypass a hook.
  bool HookNewModules(std::span<const dl_phdr_info> modules, size_t new_count);
  // Takes them out, or puts them back. Any thread may call this and Refresh once Set is done.
  void Suspend(bool is_suspended);

  // The path of a module that may call another definition than a hook's original; empty if none
  // does. Call it on the thread that calls Set and Refresh.
  std::string bypassing_module() const;

 private:
  class Installation;
  // Both change only under the ForkLock and the ImportLock, so either lock will do for reading.
  Installation* installation_ = nullptr;
  bool is_suspended_ = false;
};

}  // namespace tailfin::agent
