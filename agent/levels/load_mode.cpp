#include "agent/levels/load_mode.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string_view>

#include "agent/platform/imports.hpp"
#include "agent/platform/link_maps.hpp"
#include "agent/platform/loaded_objects.hpp"

namespace tailfin::agent {
namespace {

const link_map* ModuleAt(const void* address) {
  LearnLinkMaps();
  return FindObject(address).value_or(LoadedObject()).module;
}

const link_map* OwnModule() { return ModuleAt(reinterpret_cast<const void*>(&OwnLibraryPath)); }

bool IsInGlobalScope() {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  const bool is_ours = ModuleAt(dlsym(program, "tailfin_attach")) == OwnModule();
  dlerror();
  dlclose(program);
  return is_ours;
}

}  // namespace

LoadMode FindLoadMode() {
  if (!IsInGlobalScope()) return {};
  struct Search {
    LoadMode load_mode{.is_loaded_with_program = true};
    bool has_passed_libc = false;
  } search;
  const auto visit = [](dl_phdr_info* module, size_t, void* state) {
    auto& [load_mode, has_passed_libc] = *static_cast<Search*>(state);
    const std::string_view path = module->dlpi_name;
    has_passed_libc |= path.ends_with("/libc.so.6");
    if (module->dlpi_addr == OwnModule()->l_addr) load_mode.is_before_libc = !has_passed_libc;
    load_mode.has_own_events |= path.ends_with("/libjli.so") || path.ends_with("/libjvm.so") ||
                                DynamicSection(*module).Needs("libtailfin.so");
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.load_mode;
}

const char* OwnLibraryPath() { return OwnModule()->l_name; }

}  // namespace tailfin::agent
