#include "agent/jvm/fault_guard.hpp"

#include <ucontext.h>

#include <atomic>
#include <csignal>

#include "agent/core/readable.hpp"
#include "agent/core/signal_mask.hpp"

namespace tailfin::jvm {

constinit thread_local sigjmp_buf* fault_target = nullptr;

namespace {

struct sigaction jvm_action;
constinit std::atomic<bool> is_installed{false};  // Guards no data.

void OnFault(int signal, siginfo_t* info, void* context) {
  const bool sent_by_kernel = info->si_code > 0;
  if (fault_target == nullptr || !sent_by_kernel) {
    return jvm_action.sa_sigaction(signal, info, context);
  }
  pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
  siglongjmp(*fault_target, 1);
}

}  // namespace

void InstallFaultGuard() {
  if (sigaction(SIGSEGV, nullptr, &jvm_action) != 0) return;
  if ((jvm_action.sa_flags & SA_SIGINFO) == 0) return;
  struct sigaction ours = jvm_action;
  ours.sa_sigaction = OnFault;
  is_installed = sigaction(SIGSEGV, &ours, nullptr) == 0;
}

bool MayRead(uintptr_t address) {
  if (is_installed.load(std::memory_order_relaxed)) return true;
  const agent::ErrnoKept errno_kept;
  return agent::IsReadable(address);
}

}  // namespace tailfin::jvm
