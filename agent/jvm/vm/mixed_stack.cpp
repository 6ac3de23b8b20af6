#include "agent/jvm/vm/mixed_stack.hpp"

#include <algorithm>

#include "agent/core/stack.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/frame_cache.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/java_walker.hpp"
#include "agent/jvm/vm/stack_chunk.hpp"
#include "agent/native/native_stack.hpp"

namespace tailfin::jvm {
namespace {

using agent::StackBuffer;
using agent::Writer;
using wire::FrameKind;

// The release in SetSampleWalker publishes it.
Address vm_address;

// The store in ObserveJavaSamples releases what the walker needs to the load in WalkSample.
constinit std::atomic<ObservingWalker> observing_walker{nullptr};

class StackWriter final : public JavaWalker::Sink {
 public:
  StackWriter(Writer& writer, StackBuffer& stack, const char* skipped_class,
              FrameObserver* observer)
      : writer_(writer), stack_(stack), skipped_class_(skipped_class), observer_(observer) {}

  bool Add(VmMethod method, int bytecode_index, hotspot::FrameKind kind) override {
    static_assert(static_cast<int>(hotspot::FrameKind::kInterpreted) ==
                      static_cast<int>(FrameKind::kInterpreted) &&
                  static_cast<int>(hotspot::FrameKind::kNative) ==
                      static_cast<int>(FrameKind::kNative));
    if (skipped_class_ != nullptr && method.holder().name().starts_with(skipped_class_)) {
      return true;
    }
    skipped_class_ = nullptr;
    if (observer_ != nullptr) observer_->Add(method);
    const int line = bytecode_index >= 0 ? method.Line(bytecode_index) : -1;
    return stack_.Push(wire::Frame::OfMethod(UseMethod(writer_, method), line, bytecode_index,
                                             static_cast<FrameKind>(kind)));
  }

  bool Recall(uint64_t call_id) override {
    // A call that leads to skipped frames is kept apart, less its own skipped ones. No CallId has
    // an offset that large.
    const uint64_t skips = skipped_class_ != nullptr ? uint64_t{1} << 31 : 0;
    site_ = call_id | skips;
    call_begins_at_ = stack_.frames().size();
    if (observer_ != nullptr || !RecallCallSite(site_, writer_.epoch(), stack_)) return false;
    if (stack_.frames().size() != call_begins_at_) skipped_class_ = nullptr;
    return true;
  }

  void Remember() override {
    if (writer_.has_failed()) return;
    RememberCallSite(site_, writer_.epoch(), stack_.frames().subspan(call_begins_at_));
  }

  hotspot::StackChunk NewestChunk(Address thread) override { return FindNewestChunk(thread); }
  hotspot::StackChunk OlderChunk(const hotspot::StackChunk& chunk) override {
    return FindOlderChunk(chunk);
  }

 private:
  Writer& writer_;
  StackBuffer& stack_;
  const char* skipped_class_;
  uint64_t site_ = 0;  // These two are of the call that Recall was last asked for.
  size_t call_begins_at_ = 0;
  FrameObserver* observer_;  // May be null.
};

hotspot::Interruption InterruptionOf(const ucontext_t& context) {
  const walk::Registers registers = walk::Registers::Of(context);
  return {{registers.pc, registers.sp, registers.fp}, walk::InterpreterRegisters::Of(context)};
}

// `walk` is for a thread that has no anchor.
template <class Walk>
void WalkJava(Writer& writer, const ThreadRecord& thread, StackBuffer& stack, const Walk& walk,
              const char* skipped_class = nullptr, FrameObserver* observer = nullptr) {
  StackWriter sink(writer, stack, skipped_class, observer);
  bool is_whole = false;
  Guarded([&] {
    JavaWalker walker(thread.vm_thread, sink);
    is_whole = walker.HasLeftJava() ? walker.WalkFromAnchor() : walk(walker);
  });
  stack.truncated = stack.truncated || !is_whole;
}

// From a function that is not generated code, to the thread's first Java frame.
void WalkFromNative(Writer& writer, walk::Registers registers, StackBuffer& stack) {
  const ThreadRecord* const thread = CurrentJavaThread();
  if (thread == nullptr) return agent::WalkNativeStack(writer, registers, stack, vm_address);
  const walk::WalkEnd end = agent::WalkToGeneratedCode(writer, registers, stack, vm_address);
  if (end == walk::WalkEnd::kComplete) return;
  // If the native walk is lost, the Java frames are still worth having.
  WalkJava(writer, *thread, stack, [&](JavaWalker& walker) {
    return walker.WalkBelowNative({registers.pc, registers.sp, registers.fp});
  });
}

void WalkSample(Writer& writer, const ucontext_t& context, StackBuffer& stack) {
  const walk::Registers registers = walk::Registers::Of(context);
  const ThreadRecord* const thread = CurrentJavaThread();
  if (thread != nullptr && hotspot::IsInCodeCache(registers.pc, OwnVm())) {
    stack.mode = hotspot::IsInInterpreter(registers.pc, OwnVm()) ? "interpreted" : "compiled";
    if (const ObservingWalker walk = observing_walker.load(std::memory_order_acquire)) {
      return walk(writer, *thread, context, stack);
    }
    return WalkJava(writer, *thread, stack, [&](JavaWalker& walker) {
      return walker.WalkInterrupted(InterruptionOf(context));
    });
  }
  WalkFromNative(writer, registers, stack);
  // What the C library does for the VM is the VM's work.
  const bool is_vm = std::ranges::any_of(
      stack.frames(), [](const wire::Frame& frame) { return frame.kind == FrameKind::kVm; });
  stack.mode = is_vm ? "vm" : "native";
}

void WalkCaller(Writer& writer, const void* frame_address, StackBuffer& stack) {
  WalkFromNative(writer, walk::Registers::OfCaller(frame_address), stack);
}

}  // namespace

void ObserveJavaSamples(ObservingWalker walker) { observing_walker = walker; }

void WalkObserved(Writer& writer, const ThreadRecord& thread, const ucontext_t& context,
                  StackBuffer& stack, FrameObserver& observer) {
  const auto walk = [&](JavaWalker& walker) {
    return walker.WalkInterrupted(InterruptionOf(context));
  };
  WalkJava(writer, thread, stack, walk, nullptr, &observer);
}

void WalkJavaCaller(Writer& writer, const void* skipped_class, StackBuffer& stack) {
  const ThreadRecord* const thread = CurrentJavaThread();
  if (thread == nullptr || vm_address == 0) return;
  const auto walk = [](JavaWalker& /*walker*/) { return false; };
  WalkJava(writer, *thread, stack, walk, static_cast<const char*>(skipped_class));
}

void StartWalkingJavaStacks(const void* inside_vm) {
  vm_address = reinterpret_cast<Address>(inside_vm);
  agent::SetSampleWalker(WalkSample);
  agent::SetCallerWalker(WalkCaller);
}

}  // namespace tailfin::jvm
