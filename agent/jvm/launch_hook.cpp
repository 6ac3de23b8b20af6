// Gets a preloaded agent into the JVM that the program is about to create. No option is added:
// JAVA_TOOL_OPTIONS prints into the output, and a JVM with -agentpath refuses to write a class
// archive. Instead the program's call of JNI_CreateJavaVM passes through here.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>
#include <string_view>

#include "agent/jvm/jvm_agent.hpp"
#include "agent/jvm/vm_structs.hpp"

namespace tailfin::jvm {
namespace {

using CreateFunction = jint (*)(JavaVM**, void**, void*);
constexpr std::string_view kCreateName = "JNI_CreateJavaVM";

CreateFunction real_create;

jint CreateAndJoin(JavaVM** java, void** jni, void* arguments) {
  const jint result = real_create(java, jni, arguments);
  if (result == JNI_OK) JoinNewJvm(*java);
  return result;
}

void* LookUpForLauncher(void* library, const char* name) {
  void* const found = dlsym(library, name);
  if (found == nullptr || name != kCreateName) return found;
  real_create = reinterpret_cast<CreateFunction>(found);
  return reinterpret_cast<void*>(CreateAndJoin);
}

void Overwrite(const dl_phdr_info& object, Address slot, void* value) {
  const Address page_size = getpagesize();
  const Address page = slot / page_size * page_size;
  bool is_read_only = false;
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    const Address start = object.dlpi_addr + segment.p_vaddr;
    is_read_only |= segment.p_type == PT_GNU_RELRO && slot >= start &&
                    page + page_size <= start + segment.p_memsz;
  }
  void* const address = reinterpret_cast<void*>(page);
  if (is_read_only && mprotect(address, page_size, PROT_READ | PROT_WRITE) != 0) return;
  *reinterpret_cast<void**>(slot) = value;
  if (is_read_only) mprotect(address, page_size, PROT_READ);
}

// Makes one object's calls of `name` go to `replacement`.
void RedirectImport(const dl_phdr_info& object, std::string_view name, void* replacement) {
  Address dynamic[DT_NUM] = {};
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    // The loader has made the addresses absolute only if it could write them.
    if (segment.p_type != PT_DYNAMIC || (segment.p_flags & PF_W) == 0) continue;
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(object.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag < DT_NUM) dynamic[entry->d_tag] = entry->d_un.d_ptr;
    }
  }
  const auto* const symbols = reinterpret_cast<const Elf64_Sym*>(dynamic[DT_SYMTAB]);
  const auto* const names = reinterpret_cast<const char*>(dynamic[DT_STRTAB]);
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& relocation :
         std::span(reinterpret_cast<const Elf64_Rela*>(dynamic[table]),
                   dynamic[size] / sizeof(Elf64_Rela))) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_name != 0 && symbol.st_shndx == SHN_UNDEF && names + symbol.st_name == name) {
        Overwrite(object, object.dlpi_addr + relocation.r_offset, replacement);
      }
    }
  }
}

// The JDK's tools look the function up through libjli; other programs link to libjvm.
int HookObject(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  if (real_create != nullptr) {
    RedirectImport(*object, kCreateName, reinterpret_cast<void*>(CreateAndJoin));
  } else if (std::string_view(object->dlpi_name).ends_with("/libjli.so")) {
    RedirectImport(*object, "dlsym", reinterpret_cast<void*>(LookUpForLauncher));
  }
  return 0;
}

int IsLibjvm(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  return std::string_view(object->dlpi_name).ends_with("/libjvm.so") ? 1 : 0;
}

[[gnu::constructor(200)]] void HookJvmCreation() {
  if (dl_iterate_phdr(IsLibjvm, nullptr) != 0) {
    // A preloaded library runs this before the program has any other thread. One that a JVM loads
    // comes too late.
    if (gettid() != getpid()) return;
    real_create = reinterpret_cast<CreateFunction>(dlsym(RTLD_DEFAULT, kCreateName.data()));
  }
  dl_iterate_phdr(HookObject, nullptr);
}

}  // namespace
}  // namespace tailfin::jvm
