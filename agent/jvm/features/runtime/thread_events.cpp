#include "agent/jvm/features/runtime/thread_events.hpp"

#include "agent/core/writer.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

void Emit(agent::EventType* type) {
  const ThreadRecord* const thread = CurrentJavaThread();
  if (type == nullptr || thread == nullptr || thread->name == agent::kWorkerThreadName) return;
  const agent::ErrnoKept errno_kept;
  agent::Writer writer;
  if (writer && writer.IsThreadOn()) {
    writer.Emit(*type, {agent::Number(writer.thread()), agent::Number(0)});
  }
}

}  // namespace

// The JVM tells of a thread on that thread. Its parent and that one's stack are null.
void EmitThreadStart() {
  static agent::EventType* const type =
      agent::RegisterType({"jdk.ThreadStart", "Java Thread Start", wire::kHasStack},
                          {{"thread", FieldKind::kThread}, {"parentThread", FieldKind::kThread}});
  Emit(type);
}

void EmitThreadEnd() {
  static agent::EventType* const type =
      agent::RegisterType({"jdk.ThreadEnd", "Java Thread End"}, {{"thread", FieldKind::kThread}});
  Emit(type);
}

}  // namespace tailfin::jvm
