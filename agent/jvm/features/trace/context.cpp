#include "agent/jvm/features/trace/context.hpp"

#include "agent/core/thread_control.hpp"
#include "agent/jvm/instrument/native_method.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"

namespace tailfin::jvm {
namespace {

// Java passes the bits of unsigned numbers.
void JNICALL Store(JNIEnv* jni, jclass /*context*/, jthread thread, uint64_t trace_high,
                   uint64_t trace_low, uint64_t span) {
  agent::SetRequestContext({trace_high, trace_low, span}, NamedVirtualThread(jni, thread).get());
}

}  // namespace

// JVMTI finds the field, because JNI would run the class's initializer to do so.
void ConnectContextClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass) {
  const JNINativeMethod store = NativeMethod("store", "(Ljava/lang/Thread;JJJ)V", Store);
  if (jni->RegisterNatives(klass, &store, 1) != JNI_OK) return jni->ExceptionClear();
  jint count = 0;
  JvmtiResult<jfieldID> fields(jvmti);
  jvmti->GetClassFields(klass, &count, fields.out());
  for (jfieldID field : std::span(fields.get(), count)) {
    JvmtiResult<char> name(jvmti);
    if (jvmti->GetFieldName(klass, field, name.out(), nullptr, nullptr) == JVMTI_ERROR_NONE &&
        std::string_view(name.get()) == "connected") {
      jni->SetStaticBooleanField(klass, field, JNI_TRUE);
    }
  }
}

}  // namespace tailfin::jvm
