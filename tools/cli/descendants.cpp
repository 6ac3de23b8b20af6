#include "tools/cli/descendants.hpp"

#include <fmt/core.h>

#include <sstream>

#include "format/base/procfs.hpp"
#include "format/base/text.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// The number in proc(5) of the address of the program's code.
constexpr size_t kStartOfCode = 26;

std::vector<pid_t> ChildrenOf(pid_t pid) {
  std::vector<pid_t> children;
  for (const pid_t thread : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    std::istringstream list(
        ReadWholeFile(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or(""));
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

}  // namespace

void Descendants::Look() {
  std::map<pid_t, Program> seen;
  for (std::vector<pid_t> next = ChildrenOf(getpid()); !next.empty();) {
    const pid_t pid = next.back();
    next.pop_back();
    if (pid == daemon_.daemon_pid()) continue;
    Consider(pid, seen[pid] = programs_[pid]);
    for (const pid_t child : ChildrenOf(pid)) next.push_back(child);
  }
  programs_ = std::move(seen);
}

void Descendants::Consider(pid_t pid, Program& program) {
  const auto stat = ProcessStat::Read(pid);
  if (!stat || stat->state() == 'Z') return;
  const std::string identity = fmt::format("{} {}", stat->start_time(), stat->Field(kStartOfCode));
  if (identity != program.identity) program = {identity};
  if (program.is_settled) return;
  const auto maps = ReadWholeFile(fmt::format("/proc/{}/maps", pid));
  if (maps && maps->find("/libtailfin.so") != std::string::npos) {
    program.is_settled = true;
    return;
  }
  // On a busy machine, a process can be long between exec and loading its libraries.
  const bool is_loading = maps && (maps->empty() || (maps->find("/ld-linux") != std::string::npos &&
                                                     maps->find("/libc.so") == std::string::npos));
  if (is_loading || ++program.looks_without_agent < 2) return;
  program.is_settled = true;
  try {
    daemon_.Configure(pid, control::Configure::OBSERVE, settings_);
  } catch (const Error& error) {
    if (ProcessStat::Read(pid)) {
      Tell(fmt::format("process {} ({}) did not load the agent, and is not recorded: {}", pid,
                       Printable(stat->name()), error.what()));
    }
  }
}

}  // namespace tailfin::cli
