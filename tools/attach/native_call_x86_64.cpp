#include <cpuid.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "tools/attach/stub_call.hpp"

// On entry rsp is at the ucontext and rbx at the Arguments. At tailfin_stub_done, r14d is the
// result of the agent's function and r15 that of dlerror, or 1 if new memory is locked.
asm(R"(
  .pushsection .rodata
  .balign 8
  .globl tailfin_stub, tailfin_stub_done, tailfin_stub_end
tailfin_stub:
  or $-1, %r14d
  xor %r15d, %r15d
  mov %rsp, %rbp
  mov $9, %eax              # mmap(0, 256 KiB, read | write, private | anonymous | stack, -1, 0)
  xor %edi, %edi
  mov $0x40000, %esi
  mov $3, %edx
  mov $0x20022, %r10d
  or $-1, %r8
  xor %r9d, %r9d
  syscall
  test %rax, %rax
  js 3f
  lea (%rax,%rsi), %rsp
  cmpq $0, 64(%rbx)
  je 4f
  mov %rax, %rdi            # madvise(stack, 256 KiB, MADV_DONTNEED), which locked memory refuses
  mov $4, %edx
  mov $28, %eax
  syscall
  cmp $-22, %eax
  jne 4f
  inc %r15d
  jmp 5f
4:
  call *0(%rbx)             # __errno_location()
  mov %rax, %r12
  mov (%rax), %r13d
  mov 32(%rbx), %rdi        # dlopen(library, RTLD_NOW)
  mov $2, %esi
  call *8(%rbx)
  test %rax, %rax
  jz 1f
  mov %rax, %rdi            # dlsym(handle, function)
  mov 40(%rbx), %rsi
  call *16(%rbx)
  test %rax, %rax
  jz 1f
  mov 48(%rbx), %rdi        # function(options)
  call *%rax
  mov %eax, %r14d
  jmp 2f
1:
  call *24(%rbx)            # dlerror()
  mov %rax, %r15
2:
  mov %r13d, (%r12)
5:
  mov $0x40000, %esi        # munmap(stack, 256 KiB)
  lea -0x40000(%rsp), %rdi
  mov %rbp, %rsp
  mov $11, %eax
  syscall
3:
  mov $186, %eax            # tkill(gettid(), SIGWINCH), which harms nothing if we are gone
  syscall
  mov %eax, %edi
  mov $28, %esi
  mov $200, %eax
  syscall
  mov $14, %eax             # rt_sigprocmask(SIG_UNBLOCK, {SIGWINCH}, 0, 8)
  mov $1, %edi
  lea 56(%rbx), %rsi
  xor %edx, %edx
  mov $8, %r10d
  syscall
tailfin_stub_done:
  mov $15, %eax             # rt_sigreturn()
  syscall
  .balign 8
tailfin_stub_end:
  .popsection
)");

namespace tailfin::attach {
namespace {

constexpr uint64_t kRedZone = 128;
constexpr uint64_t kDirectionFlag = 1 << 10;
// The kernel's own results for a call that is to start again.
constexpr int64_t kRestartFirst = -516, kRestartUnlessHandled = -514, kRestartLast = -512;

user_regs_struct RegistersOf(const TracedThread& thread) {
  user_regs_struct registers{};
  thread.Request(PTRACE_GETREGS, 0, &registers);
  return registers;
}

// The size of the XSAVE area with these features. Asking the processor is slow in a virtual
// machine.
uint32_t VectorStateSize(uint64_t features) {
  static const auto ends = [] {
    std::array<uint32_t, 32> table{};
    for (unsigned feature = 2; feature < table.size(); ++feature) {
      unsigned size = 0, offset = 0, flags = 0, unused = 0;
      __get_cpuid_count(0xd, feature, &size, &offset, &flags, &unused);
      table[feature] = offset + size;
    }
    return table;
  }();
  uint32_t size = sizeof(_fpstate) + sizeof(_xsave_hdr);
  for (unsigned feature = 2; feature < ends.size(); ++feature) {
    if ((features >> feature & 1) != 0) size = std::max(size, ends[feature]);
  }
  return size;
}

// Turns the state that ptrace gives into the one that a signal frame holds.
std::string VectorsForSignalFrame(std::string state) {
  constexpr size_t kSoftwareBytes = sizeof(_fpstate) - sizeof(_fpx_sw_bytes);
  constexpr uint64_t kTileData = 1 << 18;  // A thread has room for it only once it uses it.
  uint64_t features = 0;
  uint64_t in_use = 0;
  std::memcpy(&features, &state[kSoftwareBytes], sizeof features);
  std::memcpy(&in_use, &state[sizeof(_fpstate)], sizeof in_use);
  features &= ~kTileData | in_use;
  _fpx_sw_bytes software{};
  software.magic1 = FP_XSTATE_MAGIC1;
  software.xstate_bv = features;
  software.xstate_size = VectorStateSize(features);
  software.extended_size = software.xstate_size + FP_XSTATE_MAGIC2_SIZE;
  std::memcpy(&state[kSoftwareBytes], &software, sizeof software);
  state.resize(software.xstate_size);
  const uint32_t end_mark = FP_XSTATE_MAGIC2;
  return state.append(reinterpret_cast<const char*>(&end_mark), sizeof end_mark);
}

ucontext_t SignalFrame(user_regs_struct saved, uint64_t mask, uint64_t vectors) {
  const auto result = static_cast<int64_t>(saved.rax);
  if (static_cast<int64_t>(saved.orig_rax) >= 0 && result >= kRestartFirst &&
      result <= kRestartLast) {
    saved.rax = saved.orig_rax;
    saved.rip -= 2;  // Back to the syscall instruction.
  }
  const unsigned long long in_order[] = {saved.r8,
                                         saved.r9,
                                         saved.r10,
                                         saved.r11,
                                         saved.r12,
                                         saved.r13,
                                         saved.r14,
                                         saved.r15,
                                         saved.rdi,
                                         saved.rsi,
                                         saved.rbp,
                                         saved.rbx,
                                         saved.rdx,
                                         saved.rax,
                                         saved.rcx,
                                         saved.rsp,
                                         saved.rip,
                                         saved.eflags,
                                         saved.cs | saved.ss << 48};
  ucontext_t frame{};
  std::memcpy(frame.uc_mcontext.gregs, in_order, sizeof in_order);
  frame.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(vectors);
  frame.uc_stack.ss_flags = -1;  // Invalid, so the alternate signal stack stays as it is.
  std::memcpy(&frame.uc_sigmask, &mask, sizeof mask);
  return frame;
}

}  // namespace

StopPoint StopPointOf(const TracedThread& thread) {
  const user_regs_struct saved = RegistersOf(thread);
  const auto call = static_cast<long>(saved.orig_rax);
  return {.registers = {.pc = saved.rip, .sp = saved.rsp, .fp = saved.rbp, .bx = saved.rbx},
          .in_system_call = call >= 0,
          .in_harmless_call = IsHarmless(call, saved.rsi)};
}

void HideInterruption(const TracedThread& thread, const std::optional<BlockedCall>& /*before*/) {
  user_regs_struct saved = RegistersOf(thread);
  if (static_cast<int64_t>(saved.rax) != -EINTR) return;
  if (!IsWaitOrWrite(static_cast<long>(saved.orig_rax))) return;
  saved.rax = kRestartUnlessHandled;
  thread.Request(PTRACE_SETREGS, 0, &saved);
}

size_t StubSize() {
  VectorStateSize(0);  // Now, rather than while a thread waits.
  return StubCode().size();
}

std::string CallAgent(TracedThread& thread, const LoadRequest& request, Deadline deadline) {
  const user_regs_struct saved = RegistersOf(thread);
  std::string vectors(VectorStateSize(~uint64_t{0}), '\0');
  iovec vector_set{vectors.data(), vectors.size()};
  thread.Request(PTRACE_GETREGSET, NT_X86_XSTATE, &vector_set);

  StubCall call(thread, request, saved.rsp - kRedZone);
  user_regs_struct start = saved;
  start.rbx = call.arguments();
  const ucontext_t frame =
      SignalFrame(saved, call.mask(), call.Push(VectorsForSignalFrame(vectors)));
  start.rsp = call.Push(&frame, sizeof frame);
  start.rip = request.stub;
  start.orig_rax = -1;
  start.eflags &= ~kDirectionFlag;
  return call.Run(
      deadline, [&] { thread.Request(PTRACE_SETREGS, 0, &start); },
      [&] {
        const user_regs_struct end = RegistersOf(thread);
        thread.Request(PTRACE_SETREGSET, NT_X86_XSTATE, &vector_set);
        thread.Request(PTRACE_SETREGS, 0, &saved);
        return StubCall::End{end.rip, static_cast<int>(end.r14), end.r15};
      });
}

}  // namespace tailfin::attach
