#include "agent/jvm/vm/fault_guard.hpp"

#include <ucontext.h>

#include <csignal>

#include "agent/platform/readable.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {

constinit thread_local sigjmp_buf* fault_target = nullptr;
constinit std::atomic<bool> has_fault_guard{false};

namespace {

struct sigaction jvm_action;

TAILFIN_SIGNAL_HANDLER void OnFault(int signal, siginfo_t* info, void* context) {
  const bool sent_by_kernel = info->si_code > 0;
  if (fault_target == nullptr || !sent_by_kernel) {
    return jvm_action.sa_sigaction(signal, info, context);
  }
  agent::SetSignalMask(SIG_SETMASK, agent::BitsOf(static_cast<ucontext_t*>(context)->uc_sigmask));
  siglongjmp(*fault_target, 1);
}

}  // namespace

void InstallFaultGuard() {
  if (sigaction(SIGSEGV, nullptr, &jvm_action) != 0) return;
  if ((jvm_action.sa_flags & SA_SIGINFO) == 0) return;
  struct sigaction ours = jvm_action;
  ours.sa_sigaction = OnFault;
  has_fault_guard = sigaction(SIGSEGV, &ours, nullptr) == 0;
}

bool KernelMayRead(uintptr_t address) {
  const agent::ErrnoKept errno_kept;
  return agent::IsReadable(address);
}

}  // namespace tailfin::jvm
