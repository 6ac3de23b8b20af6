#include "agent/native/left_frames.hpp"

#include <gnu/libc-version.h>
#include <pthread.h>

#include "agent/native/modules.hpp"
#include "agent/platform/live_stack.hpp"
#include "agent/platform/readable.hpp"
#include "common/settings/address_space.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): glibc's own name.

namespace tailfin::agent {
namespace {

constexpr int kMostFramesToWalk = 1 << 14;
// A function may keep data this far below its stack pointer, and may have pushed about as much
// since it called setjmp.
constexpr uint64_t kRedZone = 128;
// No stack that a write could run on fits into a smaller frame. This is the kernel's MINSIGSTKSZ.
constexpr uint64_t kSmallestStack = 2048;

// The first thread's stack has no fixed size, but the kernel keeps an unmapped gap below it.
bool IsOnFirstStack(uint64_t address, uint64_t known_sp) {
  constexpr uint64_t kLongestSearch = 64 << 20;
  if (known_sp - address > kLongestSearch) return false;
  while (address < known_sp && IsReadable(address)) address += kSmallestPage;
  return address >= known_sp;
}

// Another thread's stack may have no guard page, with a coroutine's stack right below it. Its
// bounds are in the thread's descriptor, at its top, as a start and a size. pthread_getattr_np
// would give them but allocates, so this looks for the two words that fit.
bool IsOnThreadStack(uint64_t address, uint64_t known_sp, LiveStack& memory) {
  constexpr uint64_t kDescriptorSize = 4096;
  const uint64_t self = pthread_self();
  uint64_t start = 0, size = 0;
  for (uint64_t at = self; at < self + kDescriptorSize; at += sizeof start) {
    if (!memory.Read(at, start) || !memory.Read(at + sizeof start, size)) break;
    const bool fits = start != 0 && start < known_sp && size < self && start + size > at &&
                      start + size - self <= 2 * kDescriptorSize;
    if (fits) return address >= start;
  }
  return false;
}

bool IsOnSignalStack(uint64_t address) {
  stack_t stack{};
  return SystemCall(SYS_sigaltstack, nullptr, &stack) == 0 &&
         address - reinterpret_cast<uint64_t>(stack.ss_sp) < stack.ss_size;
}

}  // namespace

[[gnu::noinline]] bool ProveFrameLeft(uintptr_t address, uintptr_t jump_target,
                                      walk::RuleCache& rules) {
  using Kind = walk::UnwindRule::Kind;
  walk::Registers frame = walk::Registers::OfCaller(__builtin_frame_address(0));
  ModuleFinder modules;
  LiveStack memory(frame.sp);
  const NativeModule* module = nullptr;
  bool is_in_a_frame = false;  // Whether `address` is in one of the frames walked so far.
  uint64_t lowest = frame.sp;  // Of the frames since the last signal frame, which share a stack.
  for (int count = 0;; ++count) {
    if (is_in_a_frame && jump_target - frame.sp <= kRedZone) return true;
    if (const uint64_t real = ModuleFinder::RealReturn(frame.pc)) {
      frame.pc = real;
      frame.after_call = true;
    }
    module = modules.Find(frame.address());
    if (module == nullptr || count == kMostFramesToWalk) return false;
    walk::UnwindRule rule = rules.Find(*module, frame.address());
    if (rule.kind == Kind::kMissing && walk::IsUndescribedSignalFrame(frame, memory))
      rule.kind = Kind::kSignal;
    if (rule.kind == Kind::kOutermost) break;
    uint64_t bottom = frame.sp;
    if (!walk::StepToCaller(rule, frame, memory)) return false;
    if (rule.kind == Kind::kSignal) lowest = bottom = frame.sp - kRedZone;
    if (address < bottom || address >= frame.sp) continue;
    // A live write is in a frame of the agent's, or on a stack that lies in a large frame. What
    // follows a signal frame is the red zone of the function that was interrupted.
    const NativeModule* const owner = rule.kind == Kind::kSignal ? modules.Find(frame.pc) : module;
    const bool is_hosts =
        owner != nullptr && !owner->Contains(reinterpret_cast<uint64_t>(&ProveFrameLeft));
    if (is_hosts && frame.sp - bottom < kSmallestStack) return true;
    if (jump_target == 0) return false;  // Only a jump could still leave this frame.
    is_in_a_frame = true;
  }
  if (is_in_a_frame) return false;

  // A coroutine's stack has an outermost frame too. Only if this one is the thread's own first
  // frame has the walk seen all that is alive on the thread's stack and on its signal stack.
  const auto first_stack_top = reinterpret_cast<uint64_t>(__libc_stack_end);
  const bool is_first_thread = frame.sp + kRedZone - first_stack_top <= 2 * kRedZone;
  if (!is_first_thread && !module->Contains(reinterpret_cast<uint64_t>(gnu_get_libc_version()))) {
    return false;
  }
  if (IsOnSignalStack(address)) return true;
  if (address >= lowest) return false;
  return is_first_thread ? IsOnFirstStack(address, lowest)
                         : IsOnThreadStack(address, lowest, memory);
}

}  // namespace tailfin::agent
