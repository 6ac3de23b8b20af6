#ifdef __x86_64__

#include <cpuid.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/process/symbols/process_memory.hpp"
#include "tools/attach/native_call.hpp"

// On entry rsp is at the ucontext and rbx at the Arguments. At tailfin_stub_done, r14d is the
// result of the agent's function and r15 that of dlerror, or 1 if new memory is locked.
asm(R"(
  .pushsection .rodata
  .balign 8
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
extern "C" const char tailfin_stub[], tailfin_stub_done[], tailfin_stub_end[];

namespace tailfin::attach {
namespace {

struct Arguments {
  uint64_t errno_location, dlopen, dlsym, dlerror, library, function, options, done_signal;
  uint64_t minds_locked_memory;
};

constexpr std::string_view kLocksNewMemory =
    "it locks all of its new memory, and would lock the agent's";
constexpr uint64_t kRedZone = 128;
constexpr uint64_t kDirectionFlag = 1 << 10;
// The kernel's own results for a call that is to start again.
constexpr int64_t kRestartFirst = -516, kRestartUnlessHandled = -514, kRestartLast = -512;

constexpr int kWaits[] = {
    SYS_read,           SYS_readv,        SYS_pread64,         SYS_recvfrom,       SYS_recvmsg,
    SYS_recvmmsg,       SYS_accept,       SYS_accept4,         SYS_poll,           SYS_ppoll,
    SYS_select,         SYS_pselect6,     SYS_epoll_wait,      SYS_epoll_pwait,    SYS_epoll_pwait2,
    SYS_nanosleep,      SYS_pause,        SYS_clock_nanosleep, SYS_wait4,          SYS_waitid,
    SYS_rt_sigsuspend,  SYS_semop,        SYS_rt_sigtimedwait, SYS_semtimedop,     SYS_msgrcv,
    SYS_flock,          SYS_io_getevents, SYS_restart_syscall, SYS_io_uring_enter, SYS_sched_yield,
    SYS_mq_timedreceive};
constexpr int kWrites[] = {SYS_write,   SYS_writev,   SYS_pwrite64, SYS_sendto,
                           SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_splice};

constexpr uint64_t Bit(int signal) { return uint64_t{1} << (signal - 1); }

bool IsWaitOrWrite(long call) { return std::ranges::count(kWaits, call) != 0 || MayEndShort(call); }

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

// What goes on the thread's stack, gathered for one write.
class StackImage {
 public:
  explicit StackImage(uint64_t sp) : top_(sp - kRedZone) {}

  uint64_t Push(const void* data, size_t size) {
    const uint64_t address = (bottom() - size) & ~uint64_t{63};
    bytes_.insert(0, bottom() - address, '\0');
    std::memcpy(bytes_.data(), data, size);
    return address;
  }
  uint64_t Push(const std::string& text) { return Push(text.c_str(), text.size() + 1); }
  uint64_t bottom() const { return top_ - bytes_.size(); }
  std::string_view bytes() const { return bytes_; }

 private:
  uint64_t top_;
  std::string bytes_;
};

std::string Outcome(const TracedThread& thread, const LoadRequest& request, int signal) {
  const user_regs_struct end = RegistersOf(thread);
  if (end.rip != request.stub + (tailfin_stub_done - tailfin_stub)) {
    return fmt::format("loading the agent raised SIG{} and was abandoned", sigabbrev_np(signal));
  }
  if (end.r15 == 1) return std::string(kLocksNewMemory);
  if (end.r15 != 0) {
    const std::string message = symbols::ReadProcessMemory(thread.tid(), end.r15, 1024);
    return message.substr(0, message.find('\0')) +
           "; the process must be able to read and execute the library";
  }
  if (static_cast<int>(end.r14) == 0) return {};
  return "the agent did not start; check that the process can reach TAILFIN_HOME, has memory to "
         "spare, and is not recorded under another TAILFIN_HOME or with another --buffer";
}

}  // namespace

bool MayEndShort(long system_call) { return std::ranges::count(kWrites, system_call) != 0; }

StopPoint StopPointOf(const TracedThread& thread) {
  const user_regs_struct saved = RegistersOf(thread);
  const auto call = static_cast<long>(saved.orig_rax);
  // libc's own locks use the plain FUTEX_WAIT; condition variables and joins do not.
  const bool awaits_condition =
      call == SYS_futex && (saved.rsi & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
  return {.registers = {.pc = saved.rip, .sp = saved.rsp, .fp = saved.rbp, .bx = saved.rbx},
          .in_system_call = call >= 0,
          .in_harmless_call = awaits_condition || IsWaitOrWrite(call)};
}

void HideInterruption(const TracedThread& thread) {
  user_regs_struct saved = RegistersOf(thread);
  if (static_cast<int64_t>(saved.rax) != -EINTR) return;
  if (!IsWaitOrWrite(static_cast<long>(saved.orig_rax))) return;
  saved.rax = kRestartUnlessHandled;
  thread.Request(PTRACE_SETREGS, 0, &saved);
}

size_t StubSize() {
  VectorStateSize(0);  // Now, rather than while a thread waits.
  return tailfin_stub_end - tailfin_stub;
}

std::string CallAgent(TracedThread& thread, const LoadRequest& request, Deadline deadline) {
  const user_regs_struct saved = RegistersOf(thread);
  uint64_t mask = 0;
  thread.Request(PTRACE_GETSIGMASK, sizeof mask, &mask);
  std::string vectors(VectorStateSize(~uint64_t{0}), '\0');
  iovec vector_set{vectors.data(), vectors.size()};
  thread.Request(PTRACE_GETREGSET, NT_X86_XSTATE, &vector_set);

  StackImage stack(saved.rsp);
  const Arguments arguments{request.errno_location,
                            request.dlopen,
                            request.dlsym,
                            request.dlerror,
                            stack.Push(request.library),
                            stack.Push(request.function),
                            stack.Push(request.options),
                            Bit(SIGWINCH),
                            request.minds_locked_memory ? 1U : 0U};
  user_regs_struct start = saved;
  start.rbx = stack.Push(&arguments, sizeof arguments);
  const ucontext_t frame = SignalFrame(saved, mask, stack.Push(VectorsForSignalFrame(vectors)));
  start.rsp = stack.Push(&frame, sizeof frame);
  start.rip = request.stub;
  start.orig_rax = -1;
  start.eflags &= ~kDirectionFlag;
  thread.Write(stack.bottom(), stack.bytes());
  // The stub stays there afterwards, since another attach may be running it.
  thread.Poke(request.stub, {tailfin_stub, StubSize()});

  // In this order the thread can be let go after any step. A blocked fault would be fatal, and
  // another thread's setuid holds a lock of the loader's until this one has taken its signal.
  const uint64_t all_but_faults = ~(Bit(SIGSEGV) | Bit(SIGBUS) | Bit(SIGILL) | Bit(SIGFPE) |
                                    Bit(SIGSYS) | (Bit(kSetIdSignal) & ~mask));
  thread.Request(PTRACE_SETREGS, 0, &start);
  thread.Request(PTRACE_SETSIGMASK, sizeof mask, &all_but_faults);
  const std::optional<int> signal = thread.RunUntilSignal(deadline);
  if (!signal) {
    return "it ended, was stopped or held a lock while it loaded the agent; if it is running, it "
           "will finish that and go on by itself";
  }
  std::string error = Outcome(thread, request, *signal);
  thread.Request(PTRACE_SETSIGMASK, sizeof mask, &mask);
  thread.Request(PTRACE_SETREGSET, NT_X86_XSTATE, &vector_set);
  thread.Request(PTRACE_SETREGS, 0, &saved);
  if (error == kLocksNewMemory) throw NoSafePoint(error);
  return error;
}

}  // namespace tailfin::attach

#endif
