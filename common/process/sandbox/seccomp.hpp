// Whether a seccomp filter would let the agent run.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <optional>
#include <set>
#include <span>

#include "common/process/sandbox/agent_calls.hpp"

namespace tailfin::sandbox {
namespace detail {

inline bool IsTrue(const sock_filter& jump, uint32_t value) {
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
      return value == jump.k;
    case BPF_JGT:
      return value > jump.k;
    case BPF_JGE:
      return value >= jump.k;
    default:
      return (value & jump.k) != 0;
  }
}

// Whether the filter could answer this call, whatever its arguments, with an action that `fits`.
// It follows every path. Only the call's number and architecture are known, so a test of anything
// else goes both ways. Jumps go only forward.
inline bool MayAnswer(std::span<const sock_filter> filter, int system_call,
                      bool (*fits)(uint32_t action)) {
  using Accumulator = std::optional<uint32_t>;
  std::set<std::pair<size_t, Accumulator>> states = {{0, 0}};
  while (!states.empty()) {
    const auto [at, value] = states.extract(states.begin()).value();
    if (at >= filter.size()) return true;
    const sock_filter& step = filter[at];
    const auto go = [&, next = at + 1](size_t skip, Accumulator held) {
      states.emplace(next + skip, held);
    };
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (BPF_RVAL(step.code) != BPF_K || fits(step.k & SECCOMP_RET_ACTION_FULL)) return true;
    } else if (step.code == (BPF_JMP | BPF_JA)) {
      go(step.k, value);
    } else if (BPF_CLASS(step.code) == BPF_JMP) {
      const bool is_known = value && BPF_SRC(step.code) == BPF_K;
      if (!is_known || IsTrue(step, *value)) go(step.jt, value);
      if (!is_known || !IsTrue(step, *value)) go(step.jf, value);
    } else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, nr)) {
      go(0, system_call);
    } else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, arch)) {
      go(0, kAuditArchitecture);
    } else {
      go(0, std::nullopt);
    }
  }
  return false;
}

}  // namespace detail

// Whether the filter could do worse to this call than make it fail.
inline bool MayPunish(std::span<const sock_filter> filter, int system_call) {
  return detail::MayAnswer(filter, system_call, [](uint32_t action) {
    return action == SECCOMP_RET_TRAP || action == SECCOMP_RET_KILL_THREAD ||
           action == SECCOMP_RET_KILL_PROCESS;
  });
}

// The first call for which the filter could harm a process that has the agent, if there is one.
// The agent copes with most failures, but not with those of the calls listed here: a signal handler
// could not return, or a thread would spin.
inline std::optional<int> FindHarmedCall(std::span<const sock_filter> filter) {
  for (const int call : {SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_futex,
                         SYS_ppoll, SYS_tgkill, SYS_getpid, SYS_gettid, SYS_timer_delete}) {
    const auto is_refusal = [](uint32_t action) {
      return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG;
    };
    if (detail::MayAnswer(filter, call, is_refusal)) return call;
  }
  for (const int call : kAgentCalls) {
    if (MayPunish(filter, call)) return call;
  }
  return std::nullopt;
}

}  // namespace tailfin::sandbox
