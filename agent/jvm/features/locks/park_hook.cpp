#include "agent/jvm/features/locks/park_hook.hpp"

#include "agent/jvm/instrument/native_method.hpp"
#include "agent/jvm/instrument/own_classes.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"

TAILFIN_EMBED_CLASS(tailfin_rebinder, TAILFIN_REBINDER_FILE);

namespace tailfin::jvm {
namespace {

// Only the thread that is in HookPark uses them.
ParkFunction wanted_hook;
bool is_bound;

void JNICALL Rebind(JNIEnv* jni, jclass /*rebinder*/) {
  const JNINativeMethod park = NativeMethod("park", "(ZJ)V", wanted_hook);
  is_bound = jni->RegisterNatives(UnsafeClass(), &park, 1) == JNI_OK;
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
  original = reinterpret_cast<ParkFunction>(FindUnsafeFunction(jni, "park", "(ZJ)V"));
  if (original != nullptr) RunRebinder(jni);
  jni->ExceptionClear();
  return is_bound;
}

}  // namespace tailfin::jvm
