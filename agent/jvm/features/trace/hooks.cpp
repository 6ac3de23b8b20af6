#include "agent/jvm/features/trace/hooks.hpp"

#include <classfile_constants.h>
#include <pthread.h>

#include "agent/core/calls.hpp"
#include "agent/core/triggers.hpp"
#include "agent/jvm/features/trace/overflow.hpp"
#include "agent/jvm/features/trace/values.hpp"
#include "agent/jvm/instrument/native_method.hpp"
#include "agent/jvm/instrument/own_classes.hpp"
#include "agent/jvm/vm/class_names.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"
#include "agent/platform/own_work.hpp"

TAILFIN_EMBED_CLASS(tailfin_hook_class, TAILFIN_HOOK_CLASS_FILE);

namespace tailfin::jvm {
namespace {

using agent::TracedMethod;

jvmtiEnv* environment;

// The values that a thread has passed since its last entry or exit. A StackOverflowError can leave
// some behind, so a call takes the last ones.
struct PendingValues {
  std::span<const std::string_view> Take(size_t count) {
    count = std::min(count, texts.size());
    taken.swap(texts);
    texts.clear();
    views.assign(taken.end() - static_cast<ptrdiff_t>(count), taken.end());
    return views;
  }

  std::vector<std::string> texts;
  std::vector<std::string> taken;
  std::vector<std::string_view> views;
};

pthread_key_t pending_key;

PendingValues& Pending() {
  auto* values = static_cast<PendingValues*>(pthread_getspecific(pending_key));
  if (values == nullptr) agent::SetOwnThreadValue(pending_key, values = new PendingValues);
  return *values;
}

std::span<const std::string_view> TakeValues(jint count) {
  return count > 0 ? Pending().Take(count) : std::span<const std::string_view>();
}

template <class T>
void JNICALL PassValue(JNIEnv* jni, jclass /*hooks*/, T value) {
  std::vector<std::string>& texts = Pending().texts;
  if (texts.size() > 2 * wire::kMaxArguments) {
    texts.erase(texts.begin(), texts.end() - wire::kMaxArguments);
  }
  if constexpr (std::is_same_v<T, jobject>) {
    texts.push_back(DescribeObject(environment, jni, value));
  } else {
    texts.push_back(DescribePrimitive(value));
  }
}

agent::Caller JavaCaller() {
  const auto take = [](agent::Writer& writer, const void* skipped_class) {
    return agent::TakeStackWith(writer, WalkJavaCaller, skipped_class);
  };
  return {take, kHookClass};
}

// Any code can call the hooks, with any number.
TracedMethod* FindMethod(jint number) {
  const auto index = static_cast<uint32_t>(number);
  return index <= wire::kMaxTracedMethods ? agent::detail::traced_methods[index] : nullptr;
}

[[gnu::noinline]] void JNICALL EnterWith(JNIEnv* jni, jclass /*hooks*/, jthread virtual_thread,
                                         jint number, jint value_count, jlong start) {
  const std::span<const std::string_view> values = TakeValues(value_count);
  TracedMethod* const method = FindMethod(number);
  if (method == nullptr) return;
  const NamedVirtualThread thread(jni, virtual_thread);
  agent::CallEntry entry{
      .thread = thread.get(), .caller = JavaCaller(), .start = static_cast<wire::Ticks>(start)};
  if (!values.empty()) {
    if ((method->modifiers & JVM_ACC_STATIC) == 0) entry.receiver = values[0];
    entry.arguments = values.subspan(1);
  }
  agent::EnterCall(*method, entry);
}

[[gnu::noinline]] void JNICALL ExitWith(JNIEnv* jni, jclass /*hooks*/, jthread virtual_thread,
                                        jint number, jint value_count, jthrowable exception) {
  const std::span<const std::string_view> values = TakeValues(value_count);
  TracedMethod* const method = FindMethod(number);
  if (method == nullptr) return;
  agent::CallExit exit{.virtual_thread = VirtualThreadId(jni, virtual_thread),
                       .caller = JavaCaller()};
  std::string thrown;
  if (exception != nullptr) exit.thrown = thrown = ClassNameOf(environment, jni, exception);
  if (!values.empty()) exit.returned = values[0];
  if (exit.virtual_thread == 0 && thrown == "java.lang.StackOverflowError") {
    return ExitOverflowedCalls(environment, *method, exit);
  }
  agent::ExitCall(*method, exit);
}

void JNICALL EnterPlain(JNIEnv* jni, jclass hooks, jint number) {
  TracedMethod* const method = FindMethod(number);
  if (method != nullptr && agent::TryEnterCall(*method)) return;
  EnterWith(jni, hooks, nullptr, number, 0, 0);
}

void JNICALL ExitPlain(JNIEnv* jni, jclass hooks, jint number) {
  TracedMethod* const method = FindMethod(number);
  if (method != nullptr && agent::TryExitCall(*method)) return;
  ExitWith(jni, hooks, nullptr, number, 0, nullptr);
}

jint JNICALL CountPlain(JNIEnv* /*jni*/, jclass /*hooks*/, jint number) {
  const TracedMethod* const method = FindMethod(number);
  agent::Stream* const stream = agent::Stream::Live();
  if (method == nullptr || stream == nullptr) return 0;
  return static_cast<jint>(agent::CountCall(*stream, method->roles));
}

void JNICALL Counted(JNIEnv* jni, jclass /*hooks*/, jthread virtual_thread, jint triggers) {
  const NamedVirtualThread thread(jni, virtual_thread);
  agent::ReportCountedCall(triggers, {.thread = thread.get(), .caller = JavaCaller()});
}

jlong JNICALL Now(JNIEnv* /*jni*/, jclass /*hooks*/) {
  const agent::Stream* const stream = agent::Stream::Live();
  return stream != nullptr ? static_cast<jlong>(stream->Now()) : 0;
}

bool BindHooks(jvmtiEnv* jvmti, JNIEnv* jni, jclass hook_class) {
  environment = jvmti;
  const JNINativeMethod natives[] = {
      NativeMethod("enterPlain", "(I)V", EnterPlain),
      NativeMethod("exitPlain", "(I)V", ExitPlain),
      NativeMethod("enterWith", "(Ljava/lang/Thread;IIJ)V", EnterWith),
      NativeMethod("exitWith", "(Ljava/lang/Thread;IILjava/lang/Throwable;)V", ExitWith),
      NativeMethod("countPlain", "(I)I", CountPlain),
      NativeMethod("counted", "(Ljava/lang/Thread;I)V", Counted),
      NativeMethod("now", "()J", Now),
      NativeMethod("value", "(Z)V", PassValue<jboolean>),
      NativeMethod("value", "(C)V", PassValue<jchar>),
      NativeMethod("value", "(I)V", PassValue<jint>),
      NativeMethod("value", "(J)V", PassValue<jlong>),
      NativeMethod("value", "(F)V", PassValue<jfloat>),
      NativeMethod("value", "(D)V", PassValue<jdouble>),
      NativeMethod("value", "(Ljava/lang/Object;)V", PassValue<jobject>),
  };
  const auto free_values = [](void* values) { delete static_cast<PendingValues*>(values); };
  return pthread_key_create(&pending_key, free_values) == 0 &&
         jni->RegisterNatives(hook_class, natives, std::size(natives)) == JNI_OK;
}

}  // namespace

bool DefineHookClass(jvmtiEnv* jvmti, JNIEnv* jni) {
  return DefineClassWithNatives(jvmti, jni, kHookClass,
                                {tailfin_hook_class_begin, tailfin_hook_class_end}, BindHooks);
}

}  // namespace tailfin::jvm
