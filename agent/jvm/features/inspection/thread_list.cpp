#include "agent/jvm/features/inspection/thread_list.hpp"

#include <unistd.h>

#include <span>
#include <unordered_map>
#include <vector>

#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

using wire::ThreadSlot;

// The JVM sets room aside for the deepest stack in every thread of a batch.
constexpr size_t kThreadsInOnePause = 128;
constexpr size_t kOsNameSize = 15;

const char* StateName(jint state) {
  if ((state & JVMTI_THREAD_STATE_BLOCKED_ON_MONITOR_ENTER) != 0) return "blocked on a monitor";
  if ((state & JVMTI_THREAD_STATE_IN_OBJECT_WAIT) != 0) return "in Object.wait";
  if ((state & JVMTI_THREAD_STATE_PARKED) != 0) return "parked";
  if ((state & JVMTI_THREAD_STATE_WAITING) != 0) return "sleeping";
  return (state & JVMTI_THREAD_STATE_IN_NATIVE) != 0 ? "in native code" : "running";
}

class ThreadLister {
 public:
  ThreadLister(jvmtiEnv* jvmti, JNIEnv* jni, agent::Stream& stream, agent::EventType& type)
      : jvmti_(jvmti), jni_(jni), stream_(stream), type_(type) {
    stream.layout().ForEachSlot([&](const ThreadSlot& slot) {
      const ThreadSlot*& newest = slots_[static_cast<pid_t>(slot.os_id)];
      if (newest == nullptr || newest->thread < slot.thread) newest = &slot;
    });
  }

  // 0 once it has ended. It may end at any moment, and its memory is then freed.
  pid_t OsIdOf(jthread thread) const {
    const Address vm_thread = VmThreadOf(jni_, thread);
    if (vm_thread == 0 || vm.thread.os_thread == kAbsent || vm.thread.os_id == kAbsent) return 0;
    pid_t id = 0;
    Guarded([&] {
      const Address field = vm_thread + vm.thread.os_thread;
      const Address os_thread = MayRead(field) ? Load(field) : 0;
      if (os_thread != 0 && MayRead(os_thread + vm.thread.os_id)) {
        id = Load<pid_t>(os_thread + vm.thread.os_id);
      }
    });
    return VmThreadOf(jni_, thread) != 0 ? id : 0;
  }

  void Record(std::span<const jthread> threads) {
    JvmtiResult<jvmtiStackInfo> stacks(jvmti_);
    if (jvmti_->GetThreadListStackTraces(static_cast<jint>(threads.size()), threads.data(),
                                         wire::kMaxFrames + 1, stacks.out()) != JVMTI_ERROR_NONE) {
      return;
    }
    for (size_t index = 0; index < threads.size(); ++index) {
      const jvmtiStackInfo& stack = stacks.get()[index];
      if ((stack.state & JVMTI_THREAD_STATE_ALIVE) != 0) Record(threads[index], stack);
    }
  }

 private:
  struct Position {
    VmMethod method;
    int bytecode_index;
  };

  // The local references that it makes keep the classes loaded. A frame whose class has gone since
  // the pause is left out.
  std::vector<Position> Hold(std::span<const jvmtiFrameInfo> frames) const {
    std::vector<Position> positions;
    for (const auto& [method, location] : frames) {
      jclass holder = nullptr;
      if (jvmti_->GetMethodDeclaringClass(method, &holder) != JVMTI_ERROR_NONE) continue;
      if (const Address address = AddressOf(method)) {
        positions.push_back({VmMethod(address), static_cast<int>(location)});
      }
    }
    return positions;
  }

  void Record(jthread thread, const jvmtiStackInfo& stack) {
    const size_t depth = std::min<size_t>(stack.frame_count, wire::kMaxFrames);
    const LocalFrame references(jni_, static_cast<jint>(depth) + 16);
    const std::vector<Position> positions = Hold({stack.frame_buffer, depth});
    const std::string name = JavaNameOf(jni_, thread);
    const uint64_t java_id = JavaIdOf(jni_, thread);
    const pid_t os_id = OsIdOf(thread);
    std::vector<wire::Frame> frames;
    frames.reserve(positions.size());

    // The event is the other thread's, so it is written for a copy of that thread's slot.
    ThreadSlot copy{};
    if (const ThreadSlot* const slot = os_id != 0 ? slots_[os_id] : nullptr) {
      copy.thread = slot->thread.load();
      copy.state = slot->state.load();
      copy.context = slot->context;
    }
    if (copy.thread == 0) copy.thread = stream_.threads().NewTraceId();
    agent::CallStack owner{.slot = &copy};

    agent::Writer writer;
    if (!writer) return;
    writer.Define(wire::Artifact::kThread, copy.thread, {static_cast<uint64_t>(os_id), java_id, 0},
                  {std::string_view(name).substr(0, kOsNameSize), name});
    // Another agent may redefine a class meanwhile, which frees its old methods.
    Guarded([&] {
      for (const auto& [method, index] : positions) {
        if (!method.IsPlausible()) return;
        const int line = index >= 0 ? method.Line(index) : -1;
        frames.push_back(
            wire::Frame::OfMethod(UseMethod(writer, method), line, index, wire::FrameKind::kJava));
      }
    });
    const bool is_truncated = std::ssize(frames) != stack.frame_count;
    const agent::Value state = agent::Text(StateName(stack.state));
    writer.EmitFor(owner, type_, {writer.Now(), 0, writer.UseStack(frames, is_truncated)}, &state);
  }

  jvmtiEnv* const jvmti_;
  JNIEnv* const jni_;
  agent::Stream& stream_;
  agent::EventType& type_;
  std::unordered_map<pid_t, const ThreadSlot*> slots_;
};

}  // namespace

void RecordThreadStates(jvmtiEnv* jvmti, JNIEnv* jni, const std::set<pid_t>& os_ids) {
  agent::Stream* const stream = agent::Stream::Live();
  agent::EventType* const type =
      agent::RegisterType({wire::kThreadStateEventName, "Thread State", wire::kHasStack},
                          {{"state", wire::FieldKind::kString}});
  if (stream == nullptr || type == nullptr) return;
  const LocalFrame references(jni);
  ThreadLister lister(jvmti, jni, *stream, *type);
  std::vector<jthread> wanted;
  for (jthread thread : ListThreads(jvmti, jni)) {
    const pid_t id = lister.OsIdOf(thread);
    if (id != gettid() && (os_ids.contains(0) || os_ids.contains(id))) wanted.push_back(thread);
  }
  for (std::span<const jthread> rest = wanted; !rest.empty();) {
    const size_t size = std::min(rest.size(), kThreadsInOnePause);
    lister.Record(rest.first(size));
    rest = rest.subspan(size);
  }
}

}  // namespace tailfin::jvm
