#include "agent/platform/import_hooks.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "agent/platform/fork_lock.hpp"
#include "agent/platform/imports.hpp"
#include "agent/platform/link_maps.hpp"
#include "agent/platform/loaded_objects.hpp"

namespace tailfin::agent {
namespace {

// In the order of the loader's search, the program first, until `visit` gives false. No module is
// unloaded meanwhile. The loader's lock is recursive.
template <class Visit>
void VisitModules(const ForkLock& /*held*/, Visit visit) {
  const auto call = [](dl_phdr_info* module, size_t, void* visitor) {
    return (*static_cast<Visit*>(visitor))(*module) ? 0 : 1;
  };
  dl_iterate_phdr(call, &visit);
}

// Nothing while the loader is still relocating it: it is listed before that, and indexed after.
std::optional<LoadedObject> FindRelocated(const dl_phdr_info& module) {
  for (int index = 0; index < module.dlpi_phnum; ++index) {
    if (module.dlpi_phdr[index].p_type != PT_LOAD) continue;
    void* const start = reinterpret_cast<void*>(module.dlpi_addr + module.dlpi_phdr[index].p_vaddr);
    if (const auto object = FindObject(start)) return object;
  }
  return std::nullopt;
}

// Every module that comes before the loader in its list was loaded with the program.
bool IsLoader(const dl_phdr_info& module) {
  return *module.dlpi_name != '\0' && module.dlpi_addr == _r_debug.r_ldbase;
}

// Calls `change(program)` while no module comes or goes, and no other thread changes an import.
template <class Change>
void ChangeImports(const ForkLock& held, const Change& change) {
  VisitModules(held, [&](const dl_phdr_info& program) {
    const ImportLock changing;
    change(program);
    return false;
  });
}

}  // namespace

class ImportHooks::Installation {
 public:
  explicit Installation(std::vector<ImportHook> hooks) : hooks_(std::move(hooks)) {}

  const std::vector<ImportHook>& hooks() const { return hooks_; }
  const std::string& bypassing_module() const { return found_.bypassing_module; }

  // Call it in ChangeImports. It gives true if modules have come or gone. Looking at every site
  // again also mends one that the loader was just binding the last time.
  bool Switch(const ForkLock& held, const dl_phdr_info& program, bool on) {
    const uint64_t changes = program.dlpi_adds + program.dlpi_subs;
    const bool has_changed = changes != changes_;
    if (has_changed) {
      std::vector<dl_phdr_info> modules;
      VisitModules(held, [&](const dl_phdr_info& module) {
        modules.push_back(module);
        return true;
      });
      found_ = FindSites(modules, modules.size());
      changes_ = found_.is_complete ? changes : 0;
    }
    for (const Site& site : found_.sites) site.Switch(on);
    return has_changed;
  }

  // This keeps nothing, so a fork by another thread cannot catch it halfway.
  bool HookNewModules(std::span<const dl_phdr_info> modules, size_t new_count) const {
    const Sites found = FindSites(modules, new_count);
    for (const Site& site : found.sites) site.Switch(true);
    return found.bypassing_module.empty();
  }

 private:
  struct Site {
    void Switch(bool on) const {
      void* const value = import.value();
      if (on && (value == hook->original || value == unbound)) {
        import.Replace(value, hook->replacement);
      } else if (!on && value == hook->replacement) {
        import.Replace(value, hook->original);
      }
    }

    Import import;
    const ImportHook* hook;
    void* unbound;  // What it holds until its first call, if that is sure to bind the original.
  };

  struct Sites {
    std::vector<Site> sites;
    bool is_complete = true;  // False if a module was still being loaded.
    std::string bypassing_module;
  };

  // Finds those of the last `count` modules.
  Sites FindSites(std::span<const dl_phdr_info> modules, size_t count) const {
    Sites found;
    const size_t loader = std::ranges::find_if(modules, IsLoader) - modules.begin();
    for (size_t index = modules.size() - count; index < modules.size(); ++index) {
      const auto object = FindRelocated(modules[index]);
      found.is_complete &= object.has_value();
      if (!object || object->Contains(hooks_[0].replacement)) continue;
      // A module that was opened with RTLD_DEEPBIND may use another allocator than the rest. Where
      // there are two, its first call must show which.
      const bool binds_globally = index <= loader || SearchesGlobalScopeFirst(*object->module);
      const auto binds_original = [&](const ImportHook& hook) {
        return binds_globally || CountDefinitions(modules, hook) == 1;
      };
      AddSites(modules[index], *object, binds_original, found);
    }
    return found;
  }

  static size_t CountDefinitions(std::span<const dl_phdr_info> modules, const ImportHook& hook) {
    return std::ranges::count_if(modules, [&](const dl_phdr_info& module) {
      // The agent exports some of its hooks under the same names.
      const void* const definition = DynamicSection(module).FindFunction(hook.name);
      return definition != nullptr && definition != hook.replacement;
    });
  }

  template <class BindsOriginal>
  void AddSites(const dl_phdr_info& module, const LoadedObject& object,
                const BindsOriginal& binds_original, Sites& found) const {
    const bool is_jvm = std::string_view(module.dlpi_name).ends_with("/libjvm.so");
    DynamicSection(module).ForEachImport([&](std::string_view name, Import import) {
      const auto hook = std::ranges::find(hooks_, name, &ImportHook::name);
      if (hook == hooks_.end() || (is_jvm && !hook->includes_jvm) ||
          std::ranges::count(hook->skipped_modules, module.dlpi_phdr) != 0) {
        return;
      }
      void* const value = import.value();
      const bool is_sure =
          value == hook->original || value == hook->replacement || binds_original(*hook);
      if (!is_sure) found.bypassing_module = module.dlpi_name;
      const bool is_unbound = is_sure && import.is_lazy && object.Contains(value);
      found.sites.push_back({import, &*hook, is_unbound ? value : hook->original});
    });
  }

  const std::vector<ImportHook> hooks_;
  Sites found_;
  uint64_t changes_ = 0;  // Of the list of modules, when the sites were found; 0 asks again.
};

LibraryFunction FindLibraryFunction(std::string_view name) {
  LibraryFunction found;
  bool is_permanent = true;
  const LoadedObject own =
      FindObject(reinterpret_cast<void*>(&FindLibraryFunction)).value_or(LoadedObject());
  VisitModules(ForkLock(), [&](const dl_phdr_info& module) {
    // Before glibc 2.34, libdl and libpthread may have come after the agent, and for its sake.
    const bool is_own = *module.dlpi_name != '\0' && module.dlpi_addr == own.begin;
    void* const address = is_own ? nullptr : DynamicSection(module).FindFunction(name);
    if (address != nullptr) {
      found = {address, module.dlpi_phdr, *module.dlpi_name == '\0', is_permanent};
    }
    is_permanent &= !IsLoader(module);
    return address == nullptr;
  });
  return found;
}

void ImportHooks::Set(std::vector<ImportHook> hooks) {
  if (installation_ == nullptr ? hooks.empty() : installation_->hooks() == hooks) return;
  Installation* const next = hooks.empty() ? nullptr : new Installation(std::move(hooks));
  const ForkLock held;
  ChangeImports(held, [&](const dl_phdr_info& program) {
    if (installation_ != nullptr) installation_->Switch(held, program, false);
    delete std::exchange(installation_, next);
    if (installation_ != nullptr) installation_->Switch(held, program, true);
  });
}

bool ImportHooks::Refresh() {
  if (installation_ == nullptr) return false;
  const ForkLock held;
  bool has_changed = false;
  ChangeImports(held, [&](const dl_phdr_info& program) {
    has_changed = !is_suspended_ && installation_->Switch(held, program, true);
  });
  return has_changed;
}

bool ImportHooks::HookNewModules(std::span<const dl_phdr_info> modules, size_t new_count) {
  const ImportLock changing;
  return installation_ == nullptr || is_suspended_ ||
         installation_->HookNewModules(modules, new_count);
}

void ImportHooks::Suspend(bool is_suspended) {
  if (installation_ == nullptr) return;
  const ForkLock held;
  ChangeImports(held, [&](const dl_phdr_info& program) {
    is_suspended_ = is_suspended;
    installation_->Switch(held, program, !is_suspended);
  });
}

std::string ImportHooks::bypassing_module() const {
  return installation_ != nullptr ? installation_->bypassing_module() : "";
}

}  // namespace tailfin::agent
