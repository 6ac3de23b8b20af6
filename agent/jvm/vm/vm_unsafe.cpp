#include "agent/jvm/vm/vm_unsafe.hpp"

#include <dlfcn.h>

#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {
namespace {

using GetLong = jlong(JNICALL*)(JNIEnv* jni, jobject unsafe, jobject object, jlong offset);

// Written once, before the JVM is told of any callback.
jclass unsafe_class;
jobject unsafe;
GetLong get_long;

}  // namespace

bool InitializeUnsafe(JNIEnv* jni) {
  const LocalFrame references(jni);
  const std::string name = vm.version > 8 ? "jdk/internal/misc/Unsafe" : "sun/misc/Unsafe";
  jclass found = jni->FindClass(name.c_str());
  jfieldID instance = found != nullptr
                          ? jni->GetStaticFieldID(found, "theUnsafe", ('L' + name + ';').c_str())
                          : nullptr;
  jni->ExceptionClear();
  if (instance == nullptr) return false;
  unsafe_class = static_cast<jclass>(jni->NewGlobalRef(found));
  unsafe = jni->NewGlobalRef(jni->GetStaticObjectField(found, instance));
  if (unsafe_class == nullptr || unsafe == nullptr) return false;
  get_long =
      reinterpret_cast<GetLong>(FindUnsafeFunction(jni, "getLong", "(Ljava/lang/Object;J)J"));
  return get_long != nullptr;
}

jclass UnsafeClass() { return unsafe_class; }

// HotSpot keeps a native method's function right behind the method.
void** FindNativeBinding(JNIEnv* jni, jclass holder, const char* name, const char* descriptor) {
  const Place method_size = FindVmTypeSize("Method");
  jmethodID id = jni->GetMethodID(holder, name, descriptor);
  jni->ExceptionClear();
  if (method_size == kAbsent || id == nullptr || !VmMethod(AddressOf(id)).is_native()) {
    return nullptr;
  }
  auto** const binding = reinterpret_cast<void**>(AddressOf(id) + method_size);
  Dl_info library{};
  return dladdr(*binding, &library) != 0 ? binding : nullptr;
}

void* FindUnsafeFunction(JNIEnv* jni, const char* name, const char* descriptor) {
  void** const binding = FindNativeBinding(jni, unsafe_class, name, descriptor);
  return binding != nullptr ? *binding : nullptr;
}

// A call through JNI would need room on the Java stack, which a thread may have run out of.
jlong ReadLongAt(JNIEnv* jni, jobject object, Place offset) {
  return get_long(jni, unsafe, object, offset);
}

Address FindFieldOffset(JNIEnv* jni, jclass holder, const char* name) {
  const LocalFrame references(jni);
  jmethodID find =
      jni->GetMethodID(unsafe_class, "objectFieldOffset", "(Ljava/lang/Class;Ljava/lang/String;)J");
  jstring text = find != nullptr ? jni->NewStringUTF(name) : nullptr;
  const jlong offset = text != nullptr ? jni->CallLongMethod(unsafe, find, holder, text) : 0;
  if (jni->ExceptionCheck() == JNI_FALSE) return offset;
  jni->ExceptionClear();
  return 0;
}

}  // namespace tailfin::jvm
