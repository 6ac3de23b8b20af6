#include "agent/platform/import_hooks.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "agent/platform/fork_lock.hpp"
#include "agent/platform/imports.hpp"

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
std::optional<dl_find_object> FindRelocated(const dl_phdr_info& module) {
  for (int index = 0; index < module.dlpi_phnum; ++index) {
    if (module.dlpi_phdr[index].p_type != PT_LOAD) continue;
    void* const start = reinterpret_cast<void*>(module.dlpi_addr + module.dlpi_phdr[index].p_vaddr);
    dl_find_object object{};
    if (_dl_find_object(start, &object) == 0) return object;
  }
  return std::nullopt;
}

bool Holds(const dl_find_object& object, const void* address) {
  return address >= object.dlfo_map_start && address < object.dlfo_map_end;
}

}  // namespace

class ImportHooks::Installation {
 public:
  explicit Installation(std::vector<ImportHook> hooks) : hooks_(std::move(hooks)) {}

  const std::vector<ImportHook>& hooks() const { return hooks_; }

  // Looking at every site again also mends one that the loader was just binding the last time.
  void Switch(const ForkLock& held, bool on) {
    VisitModules(held, [&](const dl_phdr_info& program) {
      const uint64_t changes = program.dlpi_adds + program.dlpi_subs;
      if (std::exchange(changes_, changes) != changes) FindSites(held);
      for (const Site& site : sites_) {
        void* const value = site.import.value();
        const ImportHook& hook = *site.hook;
        if (on && (value == hook.original || value == site.unbound)) {
          site.import.Replace(value, hook.replacement);
        } else if (!on && value == hook.replacement) {
          site.import.Replace(value, hook.original);
        }
      }
      return false;
    });
  }

 private:
  struct Site {
    Import import;
    const ImportHook* hook;
    void* unbound;  // What it holds until its first call, if that is sure to bind the original.
  };

  void FindSites(const ForkLock& held) {
    sites_.clear();
    std::vector<int> definitions(hooks_.size());
    VisitModules(held, [&](const dl_phdr_info& module) {
      const DynamicSection section(module);
      for (size_t index = 0; index < hooks_.size(); ++index) {
        const void* const found = section.FindFunction(hooks_[index].name);
        // The agent exports some of its hooks under the same names.
        definitions[index] += found != nullptr && found != hooks_[index].replacement ? 1 : 0;
      }
      return true;
    });
    // A module that comes after the loader may have been opened with RTLD_DEEPBIND, and so use
    // another allocator than the rest. Where there are two, its first call must show which.
    bool binds_globally = true;
    VisitModules(held, [&](const dl_phdr_info& module) {
      if (const auto object = FindRelocated(module)) {
        AddSites(module, *object,
                 [&](size_t hook) { return binds_globally || definitions[hook] == 1; });
      } else {
        changes_ = 0;
      }
      binds_globally &= *module.dlpi_name == '\0' || module.dlpi_addr != getauxval(AT_BASE);
      return true;
    });
  }

  template <class BindsOriginal>
  void AddSites(const dl_phdr_info& module, const dl_find_object& object,
                const BindsOriginal& binds_original) {
    if (Holds(object, hooks_[0].replacement)) return;
    const bool is_jvm = std::string_view(module.dlpi_name).ends_with("/libjvm.so");
    DynamicSection(module).ForEachImport([&](std::string_view name, Import import) {
      const auto hook = std::ranges::find(hooks_, name, &ImportHook::name);
      if (hook == hooks_.end() || (is_jvm && !hook->includes_jvm) ||
          hook->skipped_module == module.dlpi_phdr) {
        return;
      }
      const bool is_unbound =
          import.is_lazy && Holds(object, import.value()) && binds_original(hook - hooks_.begin());
      sites_.push_back({import, &*hook, is_unbound ? import.value() : hook->original});
    });
  }

  const std::vector<ImportHook> hooks_;
  std::vector<Site> sites_;
  uint64_t changes_ = 0;  // Of the list of modules, when the sites were found; 0 asks again.
};

LibraryFunction FindLibraryFunction(std::string_view name) {
  LibraryFunction found;
  VisitModules(ForkLock(), [&](const dl_phdr_info& module) {
    void* const address = DynamicSection(module).FindFunction(name);
    if (address != nullptr) found = {address, module.dlpi_phdr, *module.dlpi_name == '\0'};
    return address == nullptr;
  });
  return found;
}

void ImportHooks::Set(std::vector<ImportHook> hooks) {
  if (installation_ == nullptr ? hooks.empty() : installation_->hooks() == hooks) return;
  const ForkLock held;
  if (installation_ != nullptr) installation_->Switch(held, false);
  delete std::exchange(installation_, hooks.empty() ? nullptr : new Installation(std::move(hooks)));
  if (installation_ != nullptr) installation_->Switch(held, true);
}

void ImportHooks::Refresh() {
  if (installation_ == nullptr) return;
  const ForkLock held;
  if (!is_suspended_) installation_->Switch(held, true);
}

void ImportHooks::Suspend(bool is_suspended) {
  if (installation_ == nullptr) return;
  const ForkLock held;
  is_suspended_ = is_suspended;
  installation_->Switch(held, !is_suspended);
}

}  // namespace tailfin::agent
