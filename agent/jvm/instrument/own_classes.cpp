#include "agent/jvm/instrument/own_classes.hpp"

#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

struct Binding {
  jobject klass;
  BindNatives bind;
  bool is_done = false;
};

// Only the defining thread gets the event.
void JNICALL BindIfAwaited(jvmtiEnv* jvmti, JNIEnv* jni, jthread /*thread*/, jclass klass) {
  void* stored = nullptr;
  jvmti->GetEnvironmentLocalStorage(&stored);
  Binding& binding = *static_cast<Binding*>(stored);
  if (jni->IsSameObject(klass, binding.klass) != JNI_FALSE) {
    binding.is_done = binding.bind(jvmti, jni, klass);
  }
}

bool InitializeByName(JNIEnv* jni, jclass klass, std::string name) {
  std::ranges::replace(name, '/', '.');
  jclass type = jni->GetObjectClass(klass);
  jmethodID for_name = jni->GetStaticMethodID(
      type, "forName", "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;");
  jstring text = for_name != nullptr ? jni->NewStringUTF(name.c_str()) : nullptr;
  if (text != nullptr) jni->CallStaticObjectMethod(type, for_name, text, JNI_TRUE, nullptr);
  return jni->ExceptionCheck() == JNI_FALSE;
}

}  // namespace

// The JVM prints a warning when natives of java.base are bound by anything but its own code. So
// they are bound in the event for the class's linking, which comes while Class.forName runs.
bool DefineClassWithNatives(jvmtiEnv* jvmti, JNIEnv* jni, const char* name,
                            std::span<const jbyte> bytes, BindNatives bind) {
  const LocalFrame references(jni);
  jclass defined = jni->DefineClass(name, nullptr, bytes.data(), static_cast<jsize>(bytes.size()));
  if (defined == nullptr) return jni->ExceptionClear(), false;
  Binding binding{jni->NewGlobalRef(defined), bind};
  jthread self = nullptr;
  jvmti->GetCurrentThread(&self);
  jvmtiEventCallbacks callbacks{};
  callbacks.ClassPrepare = BindIfAwaited;
  jvmti->SetEnvironmentLocalStorage(&binding);
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_CLASS_PREPARE, self);
  const bool is_initialized = InitializeByName(jni, defined, name);
  jvmti->SetEventNotificationMode(JVMTI_DISABLE, JVMTI_EVENT_CLASS_PREPARE, self);
  jvmti->SetEnvironmentLocalStorage(nullptr);
  jni->ExceptionClear();
  jni->DeleteGlobalRef(binding.klass);
  return is_initialized && binding.is_done;
}

}  // namespace tailfin::jvm
