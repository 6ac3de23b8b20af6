#include "agent/native/native_stack.hpp"

#include "agent/core/abandoned_writes.hpp"
#include "agent/native/left_frames.hpp"
#include "agent/native/modules.hpp"
#include "agent/platform/live_stack.hpp"
#include "common/walk/native/frame_pointer.hpp"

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

struct OtherStack {
  const MemoryFile& file;
  std::array<char, 2048> room = {};
  uint64_t begin = 0;
  std::string_view bytes = {};

  bool Read(uint64_t address, uint64_t& word) {
    // A frame's saved registers lie just below its return address, which is read first.
    constexpr uint64_t kBehind = 128;
    const auto is_at_hand = [&] {
      return address >= begin && address - begin + sizeof word <= bytes.size();
    };
    if (!is_at_hand()) bytes = file.Copy(begin = address - kBehind, room);
    if (!is_at_hand()) return false;
    memcpy(&word, &bytes[address - begin], sizeof word);
    return true;
  }
};

bool FindFramePointer(const MemoryFile& file, walk::Registers& registers) {
  ModuleFinder modules;
  const NativeModule* const module = modules.Find(registers.address());
  if (module == nullptr || registers.fp != walk::Registers::kUnknown) return false;
  const auto function = module->table.FindFunction(registers.address() - module->bias);
  if (!function) return false;
  const auto found = walk::InferFramePointer(
      [&](uint64_t address, std::span<char> room) { return file.Copy(address, room); }, registers,
      function->begin + module->bias,
      [&](uint64_t address) { return modules.Find(address) != nullptr; });
  registers.fp = found.value_or(registers.fp);
  return found.has_value();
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
  constexpr size_t kMostFramesWalked = 1 << 22;
  ModuleFinder modules;
  LiveStack memory(registers.sp);
  // The last eighth is a ring, which ends up with the outermost frames.
  const std::span<uint64_t> ring = addresses.last(addresses.size() / 8);
  const size_t before_ring = addresses.size() - ring.size();
  size_t count = 0;
  const auto visit = [&](uint64_t address, const NativeModule* /*module*/) {
    (count < before_ring ? addresses[count] : ring[(count - before_ring) % ring.size()]) = address;
    return ++count < kMostFramesWalked;
  };
  const walk::WalkEnd end = walk::WalkStack(registers, modules, memory, rules, visit);
  if (count > addresses.size()) {
    std::ranges::rotate(ring,
                        ring.begin() + static_cast<ptrdiff_t>((count - before_ring) % ring.size()));
    ring[0] = wire::kFramesLeftOut;
  }
  addresses = addresses.first(std::min(count, addresses.size()));
  return end == walk::WalkEnd::kComplete;
}

bool WalkBlockedThread(const MemoryFile& file, uint64_t pc, uint64_t sp,
                       std::span<uint64_t>& addresses) {
  ModuleFinder modules;
  OtherStack memory{file};
  walk::Registers registers{.pc = pc, .sp = sp};
  size_t count = 0;
  const auto visit = [&](uint64_t address, const NativeModule* module) {
    if (count == addresses.size() || module == nullptr) return false;
    addresses[count++] = address;
    return true;
  };
  walk::WalkEnd end = walk::WalkStack(registers, modules, memory, rules, visit);
  if (end == walk::WalkEnd::kLost && FindFramePointer(file, registers)) {
    --count;
    end = walk::WalkStack(registers, modules, memory, rules, visit);
  }
  addresses = addresses.first(count);
  return end == walk::WalkEnd::kComplete;
}

wire::TraceId UseAddresses(Writer& writer, std::span<const uint64_t> addresses, bool is_truncated) {
  const std::pair walked(addresses, is_truncated);
  const auto push = [](Writer& to, const void* argument, StackBuffer& stack) {
    const auto& [all, lacks_root] = *static_cast<decltype(&walked)>(argument);
    ModuleFinder modules;
    for (const uint64_t address : all) {
      const NativeModule* const module =
          address != wire::kFramesLeftOut ? modules.Find(address) : nullptr;
      if (module != nullptr) module->Announce(to);
      stack.Push(module != nullptr ? wire::Frame::OfAddress(module->id(), address - module->bias)
                                   : wire::Frame::OfAddress(0, address));
    }
    stack.truncated = lacks_root;
  };
  return TakeStackWith(writer, push, &walked);
}

walk::WalkEnd WalkToGeneratedCode(Writer& writer, walk::Registers& registers, StackBuffer& stack,
                                  uint64_t vm_address) {
  const walk::WalkEnd end = Walk<false>(writer, registers, stack, vm_address);
  return stack.truncated ? walk::WalkEnd::kLost : end;
}

}  // namespace tailfin::agent
