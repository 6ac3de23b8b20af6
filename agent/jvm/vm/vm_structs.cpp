#include "agent/jvm/vm/vm_structs.hpp"

#include <dlfcn.h>

#include "common/walk/hotspot/tables.hpp"

namespace tailfin::jvm {

VmLayout vm;

namespace {

void* library;

hotspot::Tables<OwnVm> OpenTables() {
  return {{}, [](const char* symbol) { return reinterpret_cast<Address>(dlsym(library, symbol)); }};
}

}  // namespace

bool ReadVmLayout(void* libjvm) {
  library = libjvm;
  vm = ReadLayout(OwnVm(), OpenTables());
  return vm.is_known;
}

Place FindVmField(const char* name) { return OpenTables().Optional(name); }
Place FindVmTypeSize(const char* type) { return OpenTables().SizeOf(type); }

}  // namespace tailfin::jvm
