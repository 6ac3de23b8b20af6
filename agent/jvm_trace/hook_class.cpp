#include "agent/jvm_trace/hook_class.hpp"

#include "agent/jvm/jni_support.hpp"
#include "agent/jvm_trace/hooks.hpp"

asm(".pushsection .rodata\n"
    "tailfin_hook_class_begin: .incbin \"" TAILFIN_HOOK_CLASS_FILE
    "\"\n"
    "tailfin_hook_class_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const jbyte tailfin_hook_class_begin[];
extern "C" [[gnu::visibility("hidden")]] const jbyte tailfin_hook_class_end[];

namespace tailfin::jvm {
namespace {

// Only the defining thread gets the event.
jclass hook_class;
bool is_bound;

void JNICALL BindIfHookClass(jvmtiEnv* jvmti, JNIEnv* jni, jthread /*thread*/, jclass klass) {
  if (jni->IsSameObject(klass, hook_class) != JNI_FALSE) is_bound = BindHooks(jvmti, jni, klass);
}

bool InitializeByName(JNIEnv* jni) {
  jclass type = jni->GetObjectClass(hook_class);
  jmethodID for_name = jni->GetStaticMethodID(
      type, "forName", "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;");
  jstring name = for_name != nullptr ? jni->NewStringUTF("java.lang.TailfinHooks") : nullptr;
  if (name != nullptr) jni->CallStaticObjectMethod(type, for_name, name, JNI_TRUE, nullptr);
  return jni->ExceptionCheck() == JNI_FALSE;
}

}  // namespace

// The JVM prints a warning when natives of java.base are bound by anything but its own code. So
// they are bound in the event for the class's linking, which comes while Class.forName runs.
bool DefineHookClass(jvmtiEnv* jvmti, JNIEnv* jni) {
  const LocalFrame references(jni);
  jclass defined = jni->DefineClass(kHookClass, nullptr, tailfin_hook_class_begin,
                                    tailfin_hook_class_end - tailfin_hook_class_begin);
  bool is_initialized = false;
  if (defined != nullptr) {
    hook_class = static_cast<jclass>(jni->NewGlobalRef(defined));
    jthread self = nullptr;
    jvmti->GetCurrentThread(&self);
    jvmtiEventCallbacks callbacks{};
    callbacks.ClassPrepare = BindIfHookClass;
    jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
    jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_CLASS_PREPARE, self);
    is_initialized = InitializeByName(jni);
    jvmti->SetEventNotificationMode(JVMTI_DISABLE, JVMTI_EVENT_CLASS_PREPARE, self);
  }
  jni->ExceptionClear();
  return is_initialized && is_bound;
}

}  // namespace tailfin::jvm
