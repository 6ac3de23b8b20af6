#include "agent/jvm/features/runtime/diagnostic_commands.hpp"

#include <dlfcn.h>

#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {

// The native method behind the JDK's DiagnosticCommandMBean runs the commands. Called directly, it
// loads no class and starts no part of JMX.
DiagnosticCommands::DiagnosticCommands(jvmtiEnv* jvmti, JNIEnv* jni) : jni_(jni) {
  const std::string path = SystemProperty(jvmti, "java.home") + "/lib/libmanagement_ext.so";
  void* const library = dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) return;
  auto* const initialize = reinterpret_cast<decltype(&JNI_OnLoad)>(dlsym(library, "JNI_OnLoad"));
  JavaVM* java = nullptr;
  if (initialize == nullptr || jni->GetJavaVM(&java) != JNI_OK || initialize(java, nullptr) < 0) {
    jni->ExceptionClear();
    return;
  }
  execute_ = reinterpret_cast<decltype(execute_)>(dlsym(
      library, "Java_com_sun_management_internal_DiagnosticCommandImpl_executeDiagnosticCommand"));
}

std::optional<std::string> DiagnosticCommands::Run(const std::string& command) const {
  if (execute_ == nullptr) return std::nullopt;
  const LocalFrame references(jni_);
  jstring text = jni_->NewStringUTF(command.c_str());
  jstring answer = text != nullptr ? execute_(jni_, nullptr, text) : nullptr;
  jni_->ExceptionClear();
  const char* const bytes = answer != nullptr ? jni_->GetStringUTFChars(answer, nullptr) : nullptr;
  if (bytes == nullptr) return jni_->ExceptionClear(), std::nullopt;
  std::string output = bytes;
  jni_->ReleaseStringUTFChars(answer, bytes);
  return output;
}

}  // namespace tailfin::jvm
