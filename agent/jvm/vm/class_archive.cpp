#include "agent/jvm/vm/class_archive.hpp"

#include <string_view>

#include "agent/jvm/vm/archived_class_files.hpp"
#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {

// -XX:+AutoCreateSharedArchive sets ArchiveClassesAtExit when it finds its archive missing or
// stale.
bool IsPreparingArchive() {
  const char* const text = VmFlagText("AOTMode");
  const std::string_view mode = text != nullptr ? text : "";
  return VmFlagText("ArchiveClassesAtExit") != nullptr || VmFlagText("AOTCacheOutput") != nullptr ||
         VmFlagText("DumpLoadedClassList") != nullptr || IsVmFlagOn("RecordDynamicDumpInfo") ||
         mode == "record" || mode == "create";
}

bool UsesApplicationArchive() {
  return VmFlagText("SharedArchiveFile") != nullptr || VmFlagText("AOTCache") != nullptr;
}

const char* PrepareForLoadHook(jvmtiEnv* jvmti) {
  if (IsPreparingArchive()) return kPreparesArchive;
  if (vm.version == 8) return nullptr;  // It archives only the classes of the boot loader.
  if (UsesApplicationArchive() && HaveJarsChanged(jvmti)) {
    return "a jar has changed since this JVM started, so it could crash if an agent read its "
           "archived classes; restart it";
  }
  // The JDK's own archive may have been replaced by one with an application's classes.
  static const bool is_guarded = GuardArchivedClassFiles(jvmti);
  if (is_guarded || !UsesApplicationArchive()) return nullptr;
  return "this JVM could crash if an agent read its archived classes; start it without an archive";
}

}  // namespace tailfin::jvm
