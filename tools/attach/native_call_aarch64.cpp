// The kernel differs here from x86-64's in one way that matters. Before it lets a tracer look, it
// has prepared the restart of an interrupted call, and has forgotten that there was a call.
#include <asm/ptrace.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <csignal>
#include <cstring>

#include "common/process/symbols/process_memory.hpp"
#include "common/walk/native/instructions_aarch64.hpp"
#include "tools/attach/stub_call.hpp"

// On entry sp is at the signal frame and x19 at the Arguments. At tailfin_stub_done, w24 is the
// result of the agent's function and x25 that of dlerror, or 1 if new memory is locked.
asm(R"(
  .pushsection .rodata
  .balign 8
  .globl tailfin_stub, tailfin_stub_done, tailfin_stub_end
tailfin_stub:
  mov w24, #-1
  mov x25, #0
  mov x20, sp
  mov x8, #222              // mmap(0, 256 KiB, read | write, private | anonymous | stack, -1, 0)
  mov x0, #0
  mov x1, #0x40000
  mov x2, #3
  mov x3, #0x22
  movk x3, #2, lsl 16
  mov x4, #-1
  mov x5, #0
  svc #0
  tbnz x0, #63, 3f
  mov x21, x0
  add sp, x0, #0x40000
  ldr x2, [x19, #64]
  cbz x2, 4f
  mov x8, #233              // madvise(stack, 256 KiB, MADV_DONTNEED), which locked memory refuses
  mov x2, #4
  svc #0
  cmn x0, #22
  b.ne 4f
  mov x25, #1
  b 5f
4:
  ldr x16, [x19, #0]        // __errno_location()
  blr x16
  mov x22, x0
  ldr w23, [x0]
  ldr x0, [x19, #32]        // dlopen(library, RTLD_NOW)
  mov w1, #2
  ldr x16, [x19, #8]
  blr x16
  cbz x0, 1f
  ldr x1, [x19, #40]        // dlsym(handle, function)
  ldr x16, [x19, #16]
  blr x16
  cbz x0, 1f
  mov x16, x0               // function(options)
  ldr x0, [x19, #48]
  blr x16
  mov w24, w0
  b 2f
1:
  ldr x16, [x19, #24]       // dlerror()
  blr x16
  mov x25, x0
2:
  str w23, [x22]
5:
  mov sp, x20               // munmap(stack, 256 KiB)
  mov x8, #215
  mov x0, x21
  mov x1, #0x40000
  svc #0
3:
  mov x8, #178              // tkill(gettid(), SIGWINCH), which harms nothing if we are gone
  svc #0
  mov x8, #130
  mov x1, #28
  svc #0
  mov x8, #135              // rt_sigprocmask(SIG_UNBLOCK, {SIGWINCH}, 0, 8)
  mov x0, #1
  add x1, x19, #56
  mov x2, #0
  mov x3, #8
  svc #0
tailfin_stub_done:
  mov x8, #139              // rt_sigreturn()
  svc #0
  .balign 8
tailfin_stub_end:
  .popsection
)");

namespace tailfin::attach {
namespace {

template <class T>
T ReadFrom(const TracedThread& thread, uint64_t address) {
  T value{};
  symbols::ReadProcessMemory(thread.tid(), address, sizeof value)
      .copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

user_pt_regs RegistersOf(const TracedThread& thread) {
  user_pt_regs registers{};
  iovec set{&registers, sizeof registers};
  thread.Request(PTRACE_GETREGSET, NT_PRSTATUS, &set);
  return registers;
}

void SetRegisters(const TracedThread& thread, user_pt_regs registers) {
  const iovec set{&registers, sizeof registers};
  thread.Request(PTRACE_SETREGSET, NT_PRSTATUS, &set);
}

bool IsSystemCallAt(const TracedThread& thread, uint64_t address) {
  return ReadFrom<uint32_t>(thread, address) == aarch64_code::kSystemCall;
}

struct Vectors {
  user_fpsimd_state fixed{};
  std::string scalable;  // As ptrace gives them; empty unless the thread is using them.
};

Vectors VectorsOf(const TracedThread& thread) {
  Vectors vectors;
  iovec set{&vectors.fixed, sizeof vectors.fixed};
  thread.Request(PTRACE_GETREGSET, NT_PRFPREG, &set);
  user_sve_header header{};
  set = {&header, sizeof header};
  if (ptrace(PTRACE_GETREGSET, thread.tid(), NT_ARM_SVE, &set) != 0 ||
      (header.flags & SVE_PT_REGS_MASK) != SVE_PT_REGS_SVE) {
    return vectors;
  }
  vectors.scalable.resize(header.size);
  set = {vectors.scalable.data(), vectors.scalable.size()};
  thread.Request(PTRACE_GETREGSET, NT_ARM_SVE, &set);
  return vectors;
}

struct SignalFrame {
  siginfo_t info;
  ucontext_t context;
};

SignalFrame MakeSignalFrame(const user_pt_regs& saved, uint64_t mask, const Vectors& vectors) {
  SignalFrame frame{};
  mcontext_t& registers = frame.context.uc_mcontext;
  std::memcpy(registers.regs, saved.regs, sizeof saved.regs);
  registers.sp = saved.sp;
  registers.pc = saved.pc;
  registers.pstate = saved.pstate;
  frame.context.uc_stack.ss_flags = -1;  // Invalid, so the alternate signal stack stays as it is.
  std::memcpy(&frame.context.uc_sigmask, &mask, sizeof mask);

  fpsimd_context fixed{{FPSIMD_MAGIC, sizeof fixed}, vectors.fixed.fpsr, vectors.fixed.fpcr, {}};
  std::memcpy(fixed.vregs, vectors.fixed.vregs, sizeof fixed.vregs);
  std::memcpy(registers.__reserved, &fixed, sizeof fixed);
  if (vectors.scalable.empty()) return frame;
  // Behind headers of one size, the two forms have the registers in the same order.
  user_sve_header given{};
  vectors.scalable.copy(reinterpret_cast<char*>(&given), sizeof given);
  sve_context scalable{};
  scalable.head = {
      SVE_MAGIC,
      static_cast<uint32_t>(SVE_SIG_CONTEXT_SIZE(sve_vq_from_vl(given.vl)) + 15) / 16 * 16};
  scalable.vl = given.vl;
  if (sizeof fixed + scalable.head.size + sizeof(_aarch64_ctx) > sizeof registers.__reserved)
    throw NoSafePoint("its vector registers do not fit in a signal frame");
  char* const place = reinterpret_cast<char*>(registers.__reserved) + sizeof fixed;
  vectors.scalable.copy(place, scalable.head.size);
  std::memcpy(place, &scalable, sizeof scalable);
  return frame;
}

// Borrowed now, the thread would begin its sleep anew. Once it has been let go, it is in
// restart_syscall, which keeps the deadline.
bool WouldSleepLonger(const TracedThread& thread, const user_pt_regs& saved) {
  const auto& x = saved.regs;
  if (x[8] != SYS_nanosleep && (x[8] != SYS_clock_nanosleep || (x[1] & TIMER_ABSTIME) != 0))
    return false;
  const auto length = ReadFrom<timespec>(thread, x[8] == SYS_nanosleep ? x[0] : x[2]);
  return length.tv_sec != 0 || length.tv_nsec > 2'000'000;
}

}  // namespace

StopPoint StopPointOf(const TracedThread& thread) {
  const user_pt_regs saved = RegistersOf(thread);
  const bool will_call = IsSystemCallAt(thread, saved.pc);
  const bool in_call = will_call || IsSystemCallAt(thread, saved.pc - 4);
  return {
      .registers = {.pc = saved.pc, .sp = saved.sp, .fp = saved.regs[29], .lr = saved.regs[30]},
      .in_system_call = in_call,
      .in_harmless_call = in_call && IsHarmless(static_cast<long>(saved.regs[8]), saved.regs[1]),
      .is_too_early = will_call && WouldSleepLonger(thread, saved)};
}

// The result has taken the place of the call's first argument, which only `before` still has.
void HideInterruption(const TracedThread& thread, const std::optional<BlockedCall>& before) {
  user_pt_regs saved = RegistersOf(thread);
  if (static_cast<int64_t>(saved.regs[0]) != -EINTR || !before || !IsWaitOrWrite(before->number) ||
      before->pc != saved.pc || before->sp != saved.sp ||
      !std::equal(before->arguments.begin() + 1, before->arguments.end(), &saved.regs[1])) {
    return;
  }
  saved.regs[0] = before->arguments[0];
  saved.pc -= 4;
  SetRegisters(thread, saved);
}

size_t StubSize() { return StubCode().size(); }

std::string CallAgent(TracedThread& thread, const LoadRequest& request, Deadline deadline) {
  const user_pt_regs saved = RegistersOf(thread);
  Vectors vectors = VectorsOf(thread);
  StubCall call(thread, request, saved.sp);
  user_pt_regs start = saved;
  start.regs[19] = call.arguments();
  const SignalFrame frame = MakeSignalFrame(saved, call.mask(), vectors);
  start.sp = call.Push(&frame, sizeof frame);
  start.pc = request.stub;
  constexpr uint64_t kBranchType = 3 << 10;
  start.pstate &= ~kBranchType;
  return call.Run(
      deadline, [&] { SetRegisters(thread, start); },
      [&] {
        const user_pt_regs end = RegistersOf(thread);
        iovec set{&vectors.fixed, sizeof vectors.fixed};
        if (!vectors.scalable.empty()) set = {vectors.scalable.data(), vectors.scalable.size()};
        thread.Request(PTRACE_SETREGSET, vectors.scalable.empty() ? NT_PRFPREG : NT_ARM_SVE, &set);
        SetRegisters(thread, saved);
        return StubCall::End{end.pc, static_cast<int>(end.regs[24]), end.regs[25]};
      });
}

}  // namespace tailfin::attach
