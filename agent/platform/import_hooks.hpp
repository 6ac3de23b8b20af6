// Sends the calls that modules make of a library function to a hook, by changing their imports.
//
// It works the same at launch and after an attach, costs nothing until it is asked for, and leaves
// nothing behind. A hook must stay harmless for ever all the same: a thread may be inside it, and
// the host may have copied its address.
#pragma once

#include <string_view>
#include <vector>

namespace tailfin::agent {

// The definition that the loader binds a name to.
struct LibraryFunction {
  void* address = nullptr;  // Null if there is none.
  const void* module = nullptr;
  bool is_in_program = false;
};

LibraryFunction FindLibraryFunction(std::string_view name);

struct ImportHook {
  std::string_view name;  // Of static storage.
  void* original;
  void* replacement;
  // HotSpot's own allocations and mutexes are usually left out, since Java's events cover what they
  // serve.
  bool includes_jvm = false;
  const void* skipped_module = nullptr;

  bool operator==(const ImportHook&) const = default;
};

class ImportHooks {
 public:
  // Replaces the earlier hooks. An empty list removes them all.
  void Set(std::vector<ImportHook> hooks);
  // Call it from time to time, to hook the modules that have been loaded since.
  void Refresh();
  // Takes them out, or puts them back. Any thread may call this and Refresh once Set is done.
  void Suspend(bool is_suspended);

 private:
  class Installation;
  Installation* installation_ = nullptr;
  bool is_suspended_ = false;  // Guarded by ForkLock.
};

}  // namespace tailfin::agent
