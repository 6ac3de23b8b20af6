// Runs the commands of jcmd from inside the JVM.
#pragma once

#include <jvmti.h>

#include <optional>
#include <string>

namespace tailfin::jvm {

// It serves the thread that made it.
class DiagnosticCommands {
 public:
  DiagnosticCommands(jvmtiEnv* jvmti, JNIEnv* jni);

  // Gives the command's output. It gives nothing if the command is unknown, or the JVM lacks the
  // module jdk.management.
  std::optional<std::string> Run(const std::string& command) const;

 private:
  JNIEnv* jni_;
  jstring(JNICALL* execute_)(JNIEnv* jni, jobject unused, jstring command) = nullptr;
};

}  // namespace tailfin::jvm
