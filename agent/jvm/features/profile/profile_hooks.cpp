#include "agent/jvm/features/profile/profile_hooks.hpp"

#include "agent/jvm/features/profile/call_targets.hpp"
#include "agent/jvm/features/profile/cell_table.hpp"
#include "agent/jvm/instrument/native_method.hpp"
#include "agent/jvm/instrument/own_classes.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/platform/signal_mask.hpp"

TAILFIN_EMBED_CLASS(tailfin_profile_class, TAILFIN_PROFILE_CLASS_FILE);

namespace tailfin::jvm {
namespace {

// Set before the class exists.
jvmtiEnv* environment;
CellTable* table;
CallTargets* targets;
jclass hook_class;

jlong JNICALL FirstCell(JNIEnv* /*jni*/, jclass /*hooks*/) {
  return reinterpret_cast<jlong>(table->area().cells.data());
}

jint JNICALL Admit(JNIEnv* jni, jclass /*hooks*/, jint site, jclass type, jint hash) {
  if (table->is_full()) return site;
  const agent::ErrnoKept errno_kept;
  if (type == nullptr) return static_cast<jint>(table->AddClass(site, hash, "", {}));
  classfile::MemberReference target = table->CalledAt(site);
  const std::string holder = target.owner.empty() ? "" : targets->FindHolder(jni, type, target);
  target.owner = holder;
  return static_cast<jint>(table->AddClass(site, hash, InternalName(environment, type), target));
}

bool Bind(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jclass klass) {
  const JNINativeMethod natives[] = {NativeMethod("firstCell", "()J", FirstCell),
                                     NativeMethod("admit", "(ILjava/lang/Class;I)I", Admit)};
  hook_class = static_cast<jclass>(jni->NewGlobalRef(klass));
  return jni->RegisterNatives(klass, natives, std::size(natives)) == JNI_OK;
}

}  // namespace

jclass DefineProfileHooks(jvmtiEnv* jvmti, JNIEnv* jni, CellTable& cells) {
  environment = jvmti;
  table = &cells;
  targets = new CallTargets(jvmti);
  const bool is_defined = DefineClassWithNatives(
      jvmti, jni, kProfileClass, {tailfin_profile_class_begin, tailfin_profile_class_end}, Bind);
  return is_defined ? hook_class : nullptr;
}

void SetEvery(JNIEnv* jni, jclass hooks, jint every) {
  if (jmethodID method = jni->GetStaticMethodID(hooks, "setEvery", "(I)V")) {
    jni->CallStaticVoidMethod(hooks, method, every);
  }
  if (jni->ExceptionCheck() != JNI_FALSE) jni->ExceptionClear();
}

}  // namespace tailfin::jvm
