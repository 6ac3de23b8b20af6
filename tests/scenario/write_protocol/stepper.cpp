#include "tests/scenario/write_protocol/stepper.hpp"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "common/base/error.hpp"
#include "tests/support/process.hpp"

namespace tailfin::testing {
namespace {

// Stepping sets it. HotSpot saves and restores the flags at a safepoint, after which the kernel
// takes this one for the thread's own. If it stayed, a SIGTRAP would kill the JVM after the detach.
constexpr uint64_t kTrapFlag = 0x100;

void Trace(__ptrace_request request, pid_t thread, uintptr_t data = 0) {
  if (ptrace(request, thread, nullptr, data) != 0) throw SystemError("ptrace has failed", errno);
}

user_regs_struct RegistersOf(pid_t thread) {
  user_regs_struct registers{};
  Trace(PTRACE_GETREGS, thread, reinterpret_cast<uintptr_t>(&registers));
  return registers;
}

}  // namespace

Stepper::Stepper(pid_t thread) : thread_(thread) {
  const std::string path = fmt::format("/proc/{0}/task/{0}/syscall", thread);
  WaitUntil("the thread waits for input", [&] {
    return ReadWholeFile(path).value_or("").starts_with(std::to_string(SYS_read) + ' ');
  });
  Trace(PTRACE_SEIZE, thread_);
  Trace(PTRACE_INTERRUPT, thread_);
  AwaitStop();
}

Stepper::~Stepper() {
  user_regs_struct registers{};
  ptrace(PTRACE_GETREGS, thread_, nullptr, &registers);
  registers.eflags &= ~kTrapFlag;
  ptrace(PTRACE_SETREGS, thread_, nullptr, &registers);
  ptrace(PTRACE_DETACH, thread_, nullptr, nullptr);
}

int Stepper::AwaitStop() const {
  int status = 0;
  if (waitpid(thread_, &status, __WALL) != thread_ || !WIFSTOPPED(status)) {
    throw Error("the stepped thread has ended");
  }
  return WSTOPSIG(status);
}

void Stepper::Step() {
  constexpr uint8_t kPushFlags = 0x9c;
  const uint64_t instruction = NextInstruction();
  // Any other signal is the child's own, as a JVM's for a safepoint is.
  for (int signal = 0; signal != SIGTRAP; signal = AwaitStop()) {
    Trace(PTRACE_SINGLESTEP, thread_, signal);
  }
  const user_regs_struct registers = RegistersOf(thread_);
  if (registers.rip == instruction + 1 &&
      static_cast<uint8_t>(ptrace(PTRACE_PEEKTEXT, thread_, instruction, nullptr)) == kPushFlags) {
    const long flags = ptrace(PTRACE_PEEKDATA, thread_, registers.rsp, nullptr);
    ptrace(PTRACE_POKEDATA, thread_, registers.rsp, flags & ~kTrapFlag);
  }
}

uint64_t Stepper::NextInstruction() const { return RegistersOf(thread_).rip; }

bool Stepper::HasWritten() const { return RegistersOf(thread_).orig_rax == SYS_write; }

}  // namespace tailfin::testing
