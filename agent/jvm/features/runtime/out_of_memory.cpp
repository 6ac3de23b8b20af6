#include "agent/jvm/features/runtime/out_of_memory.hpp"

#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/feature.hpp"
#include "agent/jvm/vm/jvm_imports.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

// All are set before the callbacks and the hooks can be called.
Address out_of_memory_class;
agent::EventType* error_type;
pid_t process_of_jvm;
std::array<void (*)(int), 2> exits;

constinit std::atomic<bool> ends_in_order{false};  // It guards no data.

void RecordOutOfMemory(const char* message) {
  agent::Writer writer;
  if (!writer || error_type == nullptr) return;
  agent::current_thread->stream->header().out_of_memory_at = wire::ReadNanos(CLOCK_REALTIME);
  const agent::Value values[] = {
      tailfin_string(message),
      agent::Number(out_of_memory_class != 0 ? UseClass(writer, VmClass(out_of_memory_class)) : 0)};
  const wire::TraceId stack = agent::TakeStackWith(writer, WalkJavaCaller, nullptr);
  writer.Emit(*error_type, {.start = writer.Now(), .stack = stack}, values);
}

// With -XX:+ExitOnOutOfMemoryError the JVM tells no agent, and ends at once with this status.
template <size_t kIndex>
void ExitFromJvm(int status) {
  constexpr int kStatusOfExhaustion = 3;
  if (status == kStatusOfExhaustion && !ends_in_order && getpid() == process_of_jvm) {
    RecordOutOfMemory("the JVM exits, as -XX:+ExitOnOutOfMemoryError asks");
  }
  exits[kIndex](status);
}

template <size_t kIndex>
void HookExit(std::string_view name, void (*of_libc)(int)) {
  exits[kIndex] = of_libc;
  void* const earlier =
      RedirectImport(kJvmLibrary, name, reinterpret_cast<void*>(ExitFromJvm<kIndex>));
  if (earlier != nullptr) exits[kIndex] = reinterpret_cast<void (*)(int)>(earlier);
}

}  // namespace

void WatchOutOfMemory(JNIEnv* jni) {
  if (jclass error = jni->FindClass("java/lang/OutOfMemoryError")) {
    out_of_memory_class = KlassOf(jni, error).address();
  }
  jni->ExceptionClear();
  error_type = agent::RegisterType(
      {"jdk.JavaErrorThrow", "Java Error", wire::kHasStack},
      {{"message", wire::FieldKind::kString}, {"thrownClass", wire::FieldKind::kClass}});
  if (!IsVmFlagOn("ExitOnOutOfMemoryError")) return;
  process_of_jvm = getpid();
  HookExit<0>("exit", exit);
  HookExit<1>("_exit", _exit);
}

void JNICALL OnExhausted(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jint flags, const void* /*reserved*/,
                         const char* description) {
  if ((flags & JVMTI_RESOURCE_EXHAUSTED_OOM_ERROR) == 0) return;
  const agent::ErrnoKept errno_kept;
  RecordOutOfMemory(description);
  if ((flags & JVMTI_RESOURCE_EXHAUSTED_JAVA_HEAP) == 0) return;
  ForEachFeature([&](Feature& feature) { feature.OnHeapExhausted(jni); });
}

void NoteOrderlyEnd() { ends_in_order = true; }

}  // namespace tailfin::jvm
