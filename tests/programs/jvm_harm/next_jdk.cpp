// A JVMTI agent that makes HotSpot's tables for debuggers report the JDK release in its options.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace {

uintptr_t Exported(const char* symbol) {
  return *static_cast<const uintptr_t*>(dlsym(RTLD_DEFAULT, symbol));
}

template <class T>
T* Column(uintptr_t entry, const char* column) {
  return *reinterpret_cast<T**>(entry + Exported(column));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int Agent_OnLoad(void* /*java*/, char* options,
                                                           void* /*reserved*/) {
  for (uintptr_t entry = Exported("gHotSpotVMStructs");;
       entry += Exported("gHotSpotVMStructEntryArrayStride")) {
    const char* const field = Column<char>(entry, "gHotSpotVMStructEntryFieldNameOffset");
    if (field == nullptr) return -1;
    if (std::string_view(field) != "_vm_major_version") continue;
    *Column<int>(entry, "gHotSpotVMStructEntryAddressOffset") =
        static_cast<int>(strtol(options, nullptr, 10));
    return 0;
  }
}
