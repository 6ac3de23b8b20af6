#include "agent/native/native_stack.hpp"

#include "agent/core/abandoned_writes.hpp"
#include "agent/native/left_frames.hpp"
#include "agent/native/modules.hpp"
#include "agent/platform/live_stack.hpp"

namespace tailfin::agent {
namespace {

constinit walk::RuleCache rules;

template <bool kFollowsGeneratedCode>
walk::WalkEnd Walk(Writer& writer, walk::Registers& registers, StackBuffer& stack,
                   uint64_t vm_address) {
  WakeDaemonForNewModules();
  ModuleFinder modules;
  LiveStack memory(registers.sp);
  wire::TraceId announced = 0;
  wire::FrameKind kind = wire::FrameKind::kNative;
  // An event's stack begins at a call, and is the host's alone. A sample shows where time has gone.
  const bool hides_agent = registers.after_call;
  const auto visit = [&](uint64_t address, const NativeModule* module) {
    if (module == nullptr) {
      return kFollowsGeneratedCode && stack.Push(wire::Frame::OfAddress(0, address));
    }
    if (hides_agent && IsAgentModule(*module)) return true;
    if (module->id() != announced) {
      module->Announce(writer);
      announced = module->id();
      kind = module->Contains(vm_address) ? wire::FrameKind::kVm : wire::FrameKind::kNative;
    }
    return stack.Push(wire::Frame::OfAddress(announced, address - module->bias, kind));
  };
  return walk::WalkStack(registers, modules, memory, rules, visit);
}

}  // namespace

void InstallNativeWalkers() {
  SetLeftFrameTest([](uintptr_t address, uintptr_t jump_target) {
    return ProveFrameLeft(address, jump_target, rules);
  });
  SetSampleWalker([](Writer& writer, const ucontext_t& context, StackBuffer& stack) {
    WalkNativeStack(writer, walk::Registers::Of(context), stack);
  });
  SetCallerWalker([](Writer& writer, const void* frame_address, StackBuffer& stack) {
    WalkNativeStack(writer, walk::Registers::OfCaller(frame_address), stack);
  });
}

void WalkNativeStack(Writer& writer, walk::Registers registers, StackBuffer& stack,
                     uint64_t vm_address) {
  if (Walk<true>(writer, registers, stack, vm_address) != walk::WalkEnd::kComplete) {
    stack.truncated = true;
  }
}

bool WalkAddresses(walk::Registers registers, std::span<uint64_t>& addresses) {
  ModuleFinder modules;
  LiveStack memory(registers.sp);
  size_t count = 0;
  const auto visit = [&](uint64_t address, const NativeModule* /*module*/) {
    if (count == addresses.size()) return false;
    addresses[count++] = address;
    return true;
  };
  const walk::WalkEnd end = walk::WalkStack(registers, modules, memory, rules, visit);
  addresses = addresses.first(count);
  return end == walk::WalkEnd::kComplete;
}

walk::WalkEnd WalkToGeneratedCode(Writer& writer, walk::Registers& registers, StackBuffer& stack,
                                  uint64_t vm_address) {
  const walk::WalkEnd end = Walk<false>(writer, registers, stack, vm_address);
  return stack.truncated ? walk::WalkEnd::kLost : end;
}

}  // namespace tailfin::agent
