#include "tools/attach/seccomp.hpp"

#include <fmt/core.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include <set>
#include <vector>

#include "tools/attach/traced_thread.hpp"

namespace tailfin::attach {
namespace {

using namespace std::chrono_literals;
using Filter = std::vector<sock_filter>;

// Reading them takes CAP_SYS_ADMIN; without it there are none.
std::vector<Filter> ReadFilters(pid_t pid) {
  std::vector<Filter> filters;
  RunAsTracer([&] {
    const TracedThread thread(pid, pid, std::chrono::steady_clock::now() + 2s);
    for (;;) {
      Filter filter(BPF_MAXINSNS);
      const long size = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, filters.size(), filter.data());
      if (size <= 0) return;
      filter.resize(size);
      filters.push_back(std::move(filter));
    }
  });
  return filters;
}

bool IsTrue(const sock_filter& jump, uint32_t value) {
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

}  // namespace

// Follows every path. Only the call's number and architecture are known, so a test of anything else
// goes both ways. Jumps go only forward.
bool MayPunish(std::span<const sock_filter> filter, int system_call) {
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
      if (!is_known || IsTrue(step, *value)) go(step.jt, value);
      if (!is_known || !IsTrue(step, *value)) go(step.jf, value);
    } else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, nr)) {
      go(0, system_call);
    } else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, arch)) {
      go(0, AuditArchitecture());
    } else {
      go(0, std::nullopt);
    }
  }
  return false;
}

std::optional<std::string> SeccompHazard(pid_t pid) {
  const std::string mode = StatusField(pid, "Seccomp");
  if (mode == "1") return "it is in seccomp's strict mode";
  if (mode != "2") return std::nullopt;
  // Those of a container that we are in too, which refuse calls rather than kill.
  if (StatusField(pid, "Seccomp_filters") == StatusField(getpid(), "Seccomp_filters")) {
    return std::nullopt;
  }
  const std::vector<Filter> filters = ReadFilters(pid);
  if (filters.empty()) return "its seccomp filter might kill it, and only root can read the filter";
  for (const Filter& filter : filters) {
    for (const int call : SystemCallsOfAgent()) {
      if (MayPunish(filter, call)) {
        return fmt::format("its seccomp filter could kill it for system call {}", call);
      }
    }
  }
  return std::nullopt;
}

}  // namespace tailfin::attach
