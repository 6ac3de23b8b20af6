#include "tools/attach/seccomp.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include <vector>

#include "format/wire/seccomp.hpp"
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

}  // namespace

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
    for (const int call : wire::kAgentCalls) {
      if (wire::MayPunish(filter, call)) {
        return fmt::format("its seccomp filter could kill it for system call {}", call);
      }
    }
  }
  return std::nullopt;
}

}  // namespace tailfin::attach
