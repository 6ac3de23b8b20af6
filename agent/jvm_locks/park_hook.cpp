#include "agent/jvm_locks/park_hook.hpp"

#include <dlfcn.h>

#include "agent/jvm/jni_support.hpp"
#include "agent/jvm/metadata.hpp"
#include "agent/jvm_trace/hook_class.hpp"
#include "agent/jvm_trace/native_method.hpp"

TAILFIN_EMBED_CLASS(tailfin_rebinder, TAILFIN_REBINDER_FILE);

namespace tailfin::jvm {
namespace {

// Only the thread that is in HookPark uses them.
ParkFunction wanted_hook;
bool is_bound;

jclass FindUnsafe(JNIEnv* jni) {
  return jni->FindClass(vm.version > 8 ? "jdk/internal/misc/Unsafe" : "sun/misc/Unsafe");
}

void JNICALL Rebind(JNIEnv* jni, jclass /*rebinder*/) {
  const JNINativeMethod park = NativeMethod("park", "(ZJ)V", wanted_hook);
  jclass unsafe = FindUnsafe(jni);
  is_bound = unsafe != nullptr && jni->RegisterNatives(unsafe, &park, 1) == JNI_OK;
}

// HotSpot keeps a native method's function right behind the method. It may be another profiler's.
ParkFunction FindBoundFunction(JNIEnv* jni) {
  const Place method_size = FindVmTypeSize("Method");
  if (method_size == kAbsent) return nullptr;
  jclass unsafe = FindUnsafe(jni);
  jmethodID park = unsafe != nullptr ? jni->GetMethodID(unsafe, "park", "(ZJ)V") : nullptr;
  const Address method = park != nullptr ? AddressOf(park) : 0;
  if (method == 0) return nullptr;
  void* const function = Load<void*>(method + method_size);
  Dl_info library{};
  return dladdr(function, &library) != 0 ? reinterpret_cast<ParkFunction>(function) : nullptr;
}

void RunRebinder(JNIEnv* jni) {
  jclass rebinder = jni->DefineClass("tailfin/Rebinder", nullptr, tailfin_rebinder_begin,
                                     tailfin_rebinder_end - tailfin_rebinder_begin);
  const JNINativeMethod rebind = NativeMethod("rebind", "()V", Rebind);
  if (rebinder == nullptr || jni->RegisterNatives(rebinder, &rebind, 1) != JNI_OK) return;
  jmethodID run = jni->GetStaticMethodID(rebinder, "run", "()V");
  if (run != nullptr) jni->CallStaticVoidMethod(rebinder, run);
}

}  // namespace

bool HookPark(JNIEnv* jni, ParkFunction hook, ParkFunction& original) {
  const LocalFrame references(jni);
  wanted_hook = hook;
  original = FindBoundFunction(jni);
  if (original != nullptr) RunRebinder(jni);
  jni->ExceptionClear();
  return is_bound;
}

}  // namespace tailfin::jvm
