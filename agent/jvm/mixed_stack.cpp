#include "agent/jvm/mixed_stack.hpp"

#include <dlfcn.h>

#include "agent/core/stack.hpp"
#include "agent/jvm/class_table.hpp"
#include "agent/jvm/fault_guard.hpp"
#include "agent/jvm/java_threads.hpp"
#include "agent/jvm/java_walker.hpp"

namespace tailfin::jvm {
namespace {

using agent::StackBuffer;
using agent::Writer;
using wire::FrameKind;

// The release in SetSampleWalker publishes these.
Address vm_begin;
Address vm_end;

class StackWriter final : public FrameSink {
 public:
  StackWriter(Writer& writer, StackBuffer& stack) : writer_(writer), stack_(stack) {}

  bool Add(VmMethod method, int bytecode_index, FrameKind kind) override {
    const int line = bytecode_index >= 0 ? method.Line(bytecode_index) : -1;
    return stack_.Push(
        wire::Frame::OfMethod(UseMethod(writer_, method), line, bytecode_index, kind));
  }

 private:
  Writer& writer_;
  StackBuffer& stack_;
};

void WalkSample(Writer& writer, const ucontext_t& context, StackBuffer& stack) {
  const Address pc = context.uc_mcontext.gregs[REG_RIP];
  stack.mode = IsInInterpreter(pc)             ? "interpreted"
               : IsInCodeCache(pc)             ? "compiled"
               : pc >= vm_begin && pc < vm_end ? "vm"
                                               : "native";
  const ThreadRecord* const thread = CurrentJavaThread();
  if (thread == nullptr) return;
  StackWriter sink(writer, stack);
  bool is_whole = false;
  Guarded([&] { is_whole = JavaWalker(thread->vm_thread, sink).WalkInterrupted(context); });
  stack.truncated = !is_whole;
}

}  // namespace

void StartWalkingJavaStacks(const void* inside_vm) {
  dl_find_object library{};
  _dl_find_object(const_cast<void*>(inside_vm), &library);
  vm_begin = reinterpret_cast<Address>(library.dlfo_map_start);
  vm_end = reinterpret_cast<Address>(library.dlfo_map_end);
  agent::SetSampleWalker(WalkSample);
}

}  // namespace tailfin::jvm
