#include "tools/attach/stub_call.hpp"

#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/process/symbols/process_memory.hpp"

extern "C" const char tailfin_stub[], tailfin_stub_done[], tailfin_stub_end[];

namespace tailfin::attach {
namespace {

struct Arguments {
  uint64_t errno_location, dlopen, dlsym, dlerror, library, function, options, done_signal;
  uint64_t minds_locked_memory;
};

constexpr std::string_view kLocksNewMemory =
    "it locks all of its new memory, and would lock the agent's";

constexpr int kWaits[] = {
    SYS_read,        SYS_readv,           SYS_pread64,      SYS_recvfrom,        SYS_recvmsg,
    SYS_recvmmsg,    SYS_accept,          SYS_accept4,      SYS_ppoll,           SYS_pselect6,
    SYS_epoll_pwait, SYS_epoll_pwait2,    SYS_nanosleep,    SYS_clock_nanosleep, SYS_wait4,
    SYS_waitid,      SYS_rt_sigsuspend,   SYS_semop,        SYS_rt_sigtimedwait, SYS_semtimedop,
    SYS_msgrcv,      SYS_flock,           SYS_io_getevents, SYS_restart_syscall, SYS_io_uring_enter,
    SYS_sched_yield, SYS_mq_timedreceive,
#ifdef __x86_64__
    SYS_poll,        SYS_select,          SYS_epoll_wait,   SYS_pause,
#endif
};
constexpr int kWrites[] = {SYS_write,   SYS_writev,   SYS_pwrite64, SYS_sendto,
                           SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_splice};

constexpr uint64_t Bit(int signal) { return uint64_t{1} << (signal - 1); }

}  // namespace

std::string_view StubCode() { return {tailfin_stub, tailfin_stub_end}; }

bool MayEndShort(long system_call) { return std::ranges::count(kWrites, system_call) != 0; }

bool IsWaitOrWrite(long system_call) {
  return std::ranges::count(kWaits, system_call) != 0 || MayEndShort(system_call);
}

// libc's own locks use the plain FUTEX_WAIT; condition variables and joins do not.
bool IsHarmless(long system_call, uint64_t second_argument) {
  return IsWaitOrWrite(system_call) ||
         (system_call == SYS_futex && (second_argument & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET);
}

StubCall::StubCall(TracedThread& thread, const LoadRequest& request, uint64_t sp)
    : thread_(thread), request_(request), top_(sp) {
  thread.Request(PTRACE_GETSIGMASK, sizeof mask_, &mask_);
  // Without dlerror, any function will do that gives an address.
  const Arguments arguments{request.errno_location,
                            request.dlopen,
                            request.dlsym,
                            request.dlerror != 0 ? request.dlerror : request.errno_location,
                            Push(request.library),
                            Push(request.function),
                            Push(request.options),
                            Bit(SIGWINCH),
                            request.minds_locked_memory ? 1U : 0U};
  arguments_ = Push(&arguments, sizeof arguments);
}

uint64_t StubCall::Push(const void* data, size_t size) {
  const uint64_t address = (bottom() - size) & ~uint64_t{63};
  bytes_.insert(0, bottom() - address, '\0');
  std::memcpy(bytes_.data(), data, size);
  return address;
}

std::string StubCall::Outcome(const End& end, int signal) const {
  if (end.pc != request_.stub + (tailfin_stub_done - tailfin_stub)) {
    return fmt::format("loading the agent raised SIG{} and was abandoned", sigabbrev_np(signal));
  }
  if (end.message == 1) throw NoSafePoint(std::string(kLocksNewMemory));
  if (end.message != 0) {
    const std::string message = request_.dlerror != 0
                                    ? symbols::ReadProcessMemory(thread_.tid(), end.message, 1024)
                                    : "its loader has refused " + request_.library;
    return message.substr(0, message.find('\0')) +
           "; the process must be able to read and execute the library";
  }
  if (end.result == 0) return {};
  return std::string(kAgentDidNotStart) +
         "; check that the process can reach TAILFIN_HOME, has memory to "
         "spare, and is not recorded under another TAILFIN_HOME or with another --buffer";
}

std::string StubCall::Run(Deadline deadline, const std::function<void()>& enter,
                          const std::function<End()>& leave) {
  thread_.Write(bottom(), bytes_);
  // The stub stays there afterwards, since another attach may be running it.
  thread_.Poke(request_.stub, StubCode());

  // In this order the thread can be let go after any step. A blocked fault would be fatal, and
  // another thread's setuid holds a lock of the loader's until this one has taken its signal.
  const uint64_t all_but_faults = ~(Bit(SIGSEGV) | Bit(SIGBUS) | Bit(SIGILL) | Bit(SIGFPE) |
                                    Bit(SIGSYS) | (Bit(kSetIdSignal) & ~mask_));
  enter();
  thread_.Request(PTRACE_SETSIGMASK, sizeof mask_, &all_but_faults);
  const std::optional<int> signal = thread_.RunUntilSignal(deadline);
  if (!signal) {
    return "it ended, was stopped or held a lock while it loaded the agent; if it is running, it "
           "will finish that and go on by itself";
  }
  thread_.Request(PTRACE_SETSIGMASK, sizeof mask_, &mask_);
  return Outcome(leave(), *signal);
}

}  // namespace tailfin::attach
