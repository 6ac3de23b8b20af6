// Finds out what the calling thread's seccomp filters do to the agent's system calls. A process
// cannot read its own filters, so a child that has inherited them makes the calls.
//
// The child first adds a filter that refuses every call. The kernel runs all filters and obeys the
// most severe, so no call has any effect, and yet one that an older filter punishes ends the child.
// The calls go past libc, whose functions may be hooked and whose locks another thread may hold.
#pragma once

#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <iterator>
#include <new>
#include <span>
#include <string_view>

#include "common/process/sandbox/agent_calls.hpp"
#include "common/process/sandbox/kernel_call.hpp"

namespace tailfin::sandbox {

// Results of TryCalls, beside the number of a system call.
inline constexpr int kNonePunished = -1;
inline constexpr int kTrialImpossible = -2;

// Options that begin with this ask Agent_OnAttach to call TryCalls before all else. If the agent
// must not run, it returns kTrialRefusal plus the result.
inline constexpr std::string_view kTrialRequest = "try-calls ";
inline constexpr int kTrialRefusal = 1000;

namespace detail {

// The child stores, and the parent loads once the child has ended.
struct TrialProgress {
  std::atomic<int> call{kTrialImpossible};
  std::atomic<bool> may_wait{false};
};

inline void MakeCallsInChild(TrialProgress& progress, std::span<const int> further_calls) {
  const auto attempt = [&](int call) {
    progress.call = call;
    // Twice, for a filter that looks for certain flags or for their absence.
    for (const long argument : {0L, -1L}) CallKernel(call, argument, argument, argument, argument);
  };
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
  const sock_fprog refuse_all{std::size(steps), steps};
  if (CallKernel(SYS_prctl, PR_SET_DUMPABLE, 0) != 0 ||  // So that its death leaves no core.
      CallKernel(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) != 0 ||
      CallKernel(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 reinterpret_cast<long>(&refuse_all)) != 0) {
    return;
  }
  attempt(SYS_wait4);
  progress.may_wait = true;
  for (const int call : kAgentCalls) attempt(call);
  for (const int call : further_calls) attempt(call);
  attempt(SYS_perf_event_open);
  progress.call = kNonePunished;
}

// Like fork, but it returns to the parent only when the child has ended, and raises no SIGCHLD.
// glibc starts every thread with clone3, whose flags no filter can see, so that call is safe in any
// process that has threads. Where it is missing, glibc too goes on to clone.
inline long ForkQuietly() {
  const clone_args arguments = [] {
    clone_args zeroed{};
    zeroed.flags = CLONE_VFORK;
    return zeroed;
  }();
  const long child = CallKernel(SYS_clone3, reinterpret_cast<long>(&arguments), sizeof arguments);
  return child == -ENOSYS ? CallKernel(SYS_clone, CLONE_VFORK) : child;
}

}  // namespace detail

// The first call that is punished. perf_event_open comes last, so with that result the rest are
// harmless.
inline int TryCalls(std::span<const int> further_calls = {}) {
  using detail::TrialProgress;
  void* const page = mmap(nullptr, sizeof(TrialProgress), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return kTrialImpossible;
  auto* const progress = new (page) TrialProgress;
  // No handler of the program's may run in the child. A SIGSYS that is blocked kills.
  const auto swap_mask = [](uint64_t mask) {
    uint64_t before = 0;
    CallKernel(SYS_rt_sigprocmask, SIG_SETMASK, reinterpret_cast<long>(&mask),
               reinterpret_cast<long>(&before), sizeof mask);
    return before;
  };
  const uint64_t mask = swap_mask(~uint64_t{0});
  const long child = detail::ForkQuietly();
  if (child == 0) {
    detail::MakeCallsInChild(*progress, further_calls);
    CallKernel(SYS_exit_group);
    __builtin_trap();
  }
  if (child > 0 && progress->may_wait) CallKernel(SYS_wait4, child, 0, __WALL);
  swap_mask(mask);
  const int result = progress->call;
  munmap(page, sizeof(TrialProgress));
  return result;
}

inline bool AllowsAgent(int trial_result) {
  return trial_result == kNonePunished || trial_result == SYS_perf_event_open;
}

}  // namespace tailfin::sandbox
