#include "agent/jvm/vm/launch_hook.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <string_view>

#include "agent/core/hazards.hpp"
#include "agent/jvm/vm/jvm_agent.hpp"
#include "agent/levels/level.hpp"
#include "agent/platform/imports.hpp"

namespace tailfin::jvm {
namespace {

using CreateFunction = jint (*)(JavaVM**, void**, void*);
constexpr std::string_view kCreateName = "JNI_CreateJavaVM";

CreateFunction real_create;

jint CreateAndJoin(JavaVM** java, void** jni, void* arguments) {
  const jint result = real_create(java, jni, arguments);
  if (result == JNI_OK && agent::CurrentLevel() == wire::Level::kFull) JoinNewJvm(*java);
  return result;
}

void* LookUpForLauncher(void* library, const char* name) {
  void* const found = dlsym(library, name);
  if (found == nullptr || name != kCreateName) return found;
  real_create = reinterpret_cast<CreateFunction>(found);
  return reinterpret_cast<void*>(CreateAndJoin);
}

// Makes one object's calls of `name` go to `replacement`.
void RedirectImport(const dl_phdr_info& object, std::string_view name, void* replacement) {
  agent::DynamicSection(object).ForEachImport([&](std::string_view found, agent::Import import) {
    if (found == name) import.Replace(import.value(), replacement);
  });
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

}  // namespace

void HookJvmCreation() {
  if (agent::IsUnderChecker()) return;
  if (dl_iterate_phdr(IsLibjvm, nullptr) != 0) {
    // A preloaded library runs this before the program has any other thread. One that a JVM loads
    // comes too late.
    if (gettid() != getpid()) return;
    real_create = reinterpret_cast<CreateFunction>(dlsym(RTLD_DEFAULT, kCreateName.data()));
  }
  dl_iterate_phdr(HookObject, nullptr);
}

}  // namespace tailfin::jvm
