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

Stepper::~Stepper() { ptrace(PTRACE_DETACH, thread_, nullptr, nullptr); }

int Stepper::AwaitStop() const {
  int status = 0;
  if (waitpid(thread_, &status, __WALL) != thread_ || !WIFSTOPPED(status)) {
    throw Error("the stepped thread has ended");
  }
  return WSTOPSIG(status);
}

void Stepper::Step() {
  // Any other signal is the child's own, as a JVM's for a safepoint is.
  for (int signal = 0; signal != SIGTRAP; signal = AwaitStop()) {
    Trace(PTRACE_SINGLESTEP, thread_, signal);
  }
}

uint64_t Stepper::NextInstruction() const { return RegistersOf(thread_).rip; }

bool Stepper::HasWritten() const { return RegistersOf(thread_).orig_rax == SYS_write; }

}  // namespace tailfin::testing
