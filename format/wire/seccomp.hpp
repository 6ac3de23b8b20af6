// Whether a seccomp filter would let the agent run.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <optional>
#include <set>
#include <span>

#include "format/wire/agent_calls_x86_64.hpp"

namespace tailfin::wire {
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

}  // namespace detail

// Whether the filter could do worse to this call, whatever its arguments, than make it fail.
// It follows every path. Only the call's number and architecture are known, so a test of anything
// else goes both ways. Jumps go only forward.
inline bool MayPunish(std::span<const sock_filter> filter, int system_call) {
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
      const uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
      if (BPF_RVAL(step.code) != BPF_K || action == SECCOMP_RET_TRAP ||
          action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_KILL_PROCESS) {
        return true;
      }
    } else if (step.code == (BPF_JMP | BPF_JA)) {
      go(step.k, value);
    } else if (BPF_CLASS(step.code) == BPF_JMP) {
      const bool is_known = value && BPF_SRC(step.code) == BPF_K;
      if (!is_known || detail::IsTrue(step, *value)) go(step.jt, value);
      if (!is_known || !detail::IsTrue(step, *value)) go(step.jf, value);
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

}  // namespace tailfin::wire
