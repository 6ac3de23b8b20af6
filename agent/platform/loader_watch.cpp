#include "agent/platform/loader_watch.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "agent/platform/fork_lock.hpp"
#include "agent/platform/imports.hpp"
#include "agent/platform/link_maps.hpp"
#include "agent/platform/loaded_objects.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

using UnlockFunction = int(pthread_mutex_t*);

// Set once, before Import::Replace releases them to the threads that reach UnlockForLoader.
struct LoaderLocks {
  void** unlock_pointer = nullptr;
  UnlockFunction* unlock = nullptr;
  const pthread_mutex_t* list_lock = nullptr;
};
constinit LoaderLocks loader_locks;

// Each is only a function's address, and so has no partner.
constinit std::array<std::atomic<LoadListener>, 2> load_listeners{};
// How often this thread has changed the list of modules since it last called the listeners.
constinit thread_local uint32_t list_changes = 0;

// The loader indexes a module once it has relocated it.
bool IsRelocated(const link_map& module) {
  return module.l_ld == nullptr || FindObject(module.l_ld);
}

[[gnu::noinline]] int CallListenersAndUnlock(pthread_mutex_t* mutex) {
  const link_map* last = FirstLinkMap();
  while (last->l_next != nullptr) last = last->l_next;
  size_t new_count = 0;
  for (; last != nullptr && new_count < list_changes; last = last->l_prev, ++new_count) {
    // Binding a symbol may take and release a lock in the middle of the relocation.
    if (!IsRelocated(*last)) return loader_locks.unlock(mutex);
  }
  list_changes = 0;
  {
    const ErrnoKept errno_kept;
    std::vector<dl_phdr_info> modules;
    for (const link_map* module = FirstLinkMap(); module != nullptr; module = module->l_next) {
      modules.push_back(*DescribeLinkMap(*module));
    }
    for (const LoadListener listener : load_listeners) {
      if (listener != nullptr) listener(modules, new_count);
    }
  }
  return loader_locks.unlock(mutex);
}

// The loader also comes here for thread-local variables, in places where little may be done.
int UnlockForLoader(pthread_mutex_t* mutex) {
  if (mutex == loader_locks.list_lock) {
    ++list_changes;
  } else if (list_changes != 0) {
    return CallListenersAndUnlock(mutex);
  }
  return loader_locks.unlock(mutex);
}

// The one place in the module's segments of this type that fits; null if there is none, or several.
template <class Value, class Fits>
[[gnu::no_sanitize("address", "thread")]] Value* FindOnly(const dl_phdr_info& module, uint32_t type,
                                                          const Fits& fits) {
  Value* found = nullptr;
  size_t count = 0;
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (segment.p_type != type || (type == PT_LOAD && (segment.p_flags & PF_W) == 0)) continue;
    const uintptr_t begin = module.dlpi_addr + segment.p_vaddr;
    for (uintptr_t at = begin + -begin % sizeof at; at + sizeof(Value) <= begin + segment.p_memsz;
         at += sizeof at) {
      if (!fits(*reinterpret_cast<Value*>(at))) continue;
      found = reinterpret_cast<Value*>(at);
      ++count;
    }
  }
  return count == 1 ? found : nullptr;
}

std::optional<dl_phdr_info> DescribeModuleAt(const void* address) {
  const std::optional<LoadedObject> object = FindObject(address);
  return object ? DescribeLinkMap(*object->module) : std::nullopt;
}

// Call it inside dl_iterate_phdr, where the list's lock is the only one that this thread holds.
LoaderLocks FindLoaderLocks() {
  const auto loader = DescribeModuleAt(reinterpret_cast<const void*>(_r_debug.r_brk));
  const auto libc = DescribeModuleAt(gnu_get_libc_version());
  void* const unlock = libc ? DynamicSection(*libc).FindFunction("pthread_mutex_unlock") : nullptr;
  if (!loader || unlock == nullptr) return {};
  const auto is_held = [self = gettid()](const pthread_mutex_t& mutex) {
    return mutex.__data.__owner == self && mutex.__data.__count == 1 &&
           mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP;
  };
  const LoaderLocks locks{
      FindOnly<void*>(*loader, PT_GNU_RELRO, [&](void* word) { return word == unlock; }),
      reinterpret_cast<UnlockFunction*>(unlock),
      FindOnly<pthread_mutex_t>(*loader, PT_LOAD, is_held)};
  return locks.unlock_pointer != nullptr && locks.list_lock != nullptr ? locks : LoaderLocks();
}

// Gives whether the watch is in place afterwards.
bool SwitchWatch(bool on) {
  if (loader_locks.unlock_pointer == nullptr && on) {
    const ForkLock held;
    const auto find = [](dl_phdr_info*, size_t, void*) {
      loader_locks = FindLoaderLocks();
      return 1;
    };
    dl_iterate_phdr(find, nullptr);
  }
  if (loader_locks.unlock_pointer == nullptr) return false;
  const Import pointer{loader_locks.unlock_pointer, false, true};
  void* const original = reinterpret_cast<void*>(loader_locks.unlock);
  void* const hook = reinterpret_cast<void*>(UnlockForLoader);
  if (pointer.value() == (on ? original : hook)) {
    const ForkLock held;
    const ImportLock changing;
    on ? pointer.Replace(original, hook) : pointer.Replace(hook, original);
  }
  return pointer.value() == hook;
}

}  // namespace

bool AddLoadListener(LoadListener listener) {
  if (std::count(load_listeners.begin(), load_listeners.end(), listener) == 0) {
    const auto free = std::find(load_listeners.begin(), load_listeners.end(), LoadListener());
    if (free == load_listeners.end()) return false;
    *free = listener;
  }
  return SwitchWatch(true);
}

void RemoveLoadListener(LoadListener listener) {
  bool has_others = false;
  for (std::atomic<LoadListener>& place : load_listeners) {
    if (place == listener) place = nullptr;
    has_others |= place != nullptr;
  }
  if (!has_others) SwitchWatch(false);
}

}  // namespace tailfin::agent
