#include "agent/jvm/instrument/loaded_classes.hpp"

#include <span>

#include "agent/jvm/vm/class_names.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {

std::vector<LoadedMethod> LoadedClass::Methods(jvmtiEnv* jvmti) const {
  jint count = 0;
  JvmtiResult<jmethodID> ids(jvmti);
  if (jvmti->GetClassMethods(handle, &count, ids.out()) != JVMTI_ERROR_NONE) return {};
  std::vector<LoadedMethod> methods;
  for (jmethodID id : std::span(ids.get(), count)) {
    JvmtiResult<char> text(jvmti);
    if (jvmti->GetMethodName(id, text.out(), nullptr, nullptr) != JVMTI_ERROR_NONE) continue;
    jvmti->GetMethodModifiers(id, &methods.emplace_back(LoadedMethod{text.get()}).modifiers);
  }
  return methods;
}

std::vector<LoadedClass> ListModifiableClasses(jvmtiEnv* jvmti, JNIEnv* jni) {
  jint count = 0;
  JvmtiResult<jclass> all(jvmti);
  jvmti->GetLoadedClasses(&count, all.out());
  AdmitLocalReferences(jni, count);
  std::vector<LoadedClass> classes;
  for (jclass klass : std::span(all.get(), count)) {
    jboolean is_modifiable = JNI_FALSE;
    jint status = 0;
    jvmti->IsModifiableClass(klass, &is_modifiable);
    jvmti->GetClassStatus(klass, &status);
    if (is_modifiable == JNI_FALSE || (status & JVMTI_CLASS_STATUS_ERROR) != 0) continue;
    std::string name = ClassName(jvmti, klass);
    // JDK 8 takes the classes of lambdas for modifiable, and crashes if they are modified.
    if (name.find("$$Lambda$") != std::string::npos ||
        name.starts_with("java.lang.invoke.LambdaForm$")) {
      continue;
    }
    classes.push_back({klass, std::move(name), (status & JVMTI_CLASS_STATUS_PREPARED) != 0});
  }
  return classes;
}

}  // namespace tailfin::jvm
