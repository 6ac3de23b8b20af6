#include "agent/jvm/features/runtime/exhaustion_log.hpp"

#include <dlfcn.h>

#include <optional>

#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_structs.hpp"
#include "format/wire/link.hpp"

namespace tailfin::jvm {
namespace {

using ExecuteFunction = jstring(JNICALL*)(JNIEnv* jni, jobject unused, jstring command);

// The native method behind the JDK's DiagnosticCommandMBean runs the commands of jcmd. Called
// directly, it loads no class and starts no part of JMX.
ExecuteFunction FindExecute(jvmtiEnv* jvmti, JNIEnv* jni) {
  const std::string path = SystemProperty(jvmti, "java.home") + "/lib/libmanagement_ext.so";
  void* const library = dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) return nullptr;
  auto* const initialize = reinterpret_cast<decltype(&JNI_OnLoad)>(dlsym(library, "JNI_OnLoad"));
  JavaVM* java = nullptr;
  if (initialize == nullptr || jni->GetJavaVM(&java) != JNI_OK || initialize(java, nullptr) < 0) {
    return jni->ExceptionClear(), nullptr;
  }
  return reinterpret_cast<ExecuteFunction>(dlsym(
      library, "Java_com_sun_management_internal_DiagnosticCommandImpl_executeDiagnosticCommand"));
}

// Gives the command's output.
std::optional<std::string> Run(JNIEnv* jni, ExecuteFunction execute, const std::string& command) {
  const LocalFrame references(jni);
  jstring text = jni->NewStringUTF(command.c_str());
  jstring answer = text != nullptr ? execute(jni, nullptr, text) : nullptr;
  jni->ExceptionClear();
  const char* const bytes = answer != nullptr ? jni->GetStringUTFChars(answer, nullptr) : nullptr;
  if (bytes == nullptr) return jni->ExceptionClear(), std::nullopt;
  std::string output = bytes;
  jni->ReleaseStringUTFChars(answer, bytes);
  return output;
}

// From a line such as " #0: stdout all=warning,gc=info uptime,level,tags". Empty if that output is
// to stay as it is. The command would reset the decorators unless it repeated them.
std::string CommandFor(std::string_view line) {
  const size_t start = line.rfind(" all=");
  if (!line.starts_with(" #") || start == std::string_view::npos) return "";
  const auto [levels, rest] = SplitAt(' ', line.substr(start + 1));
  if (levels.starts_with("all=off") || levels.find(",jvmti=") != std::string_view::npos ||
      levels.find(",jvmti*=") != std::string_view::npos) {
    return "";
  }
  return std::string("VM.log what=jvmti=off output=")
      .append(SplitAt(':', line.substr(1)).first)
      .append(" decorators=")
      .append(SplitAt(' ', rest).first);
}

}  // namespace

bool SilenceExhaustionLog(jvmtiEnv* jvmti, JNIEnv* jni) {
  if (vm.version == 8) return true;  // It has no such log.
  const ExecuteFunction execute = FindExecute(jvmti, jni);
  const std::string outputs =
      execute != nullptr ? Run(jni, execute, "VM.log list").value_or("") : "";
  if (outputs.find("\n #0: ") == std::string::npos) return false;
  for (std::string_view rest = outputs; !rest.empty();) {
    const auto [line, later] = SplitAt('\n', rest);
    rest = later;
    const std::string command = CommandFor(line);
    // The command prints only what is wrong.
    if (!command.empty() && Run(jni, execute, command) != "") return false;
  }
  return true;
}

}  // namespace tailfin::jvm
