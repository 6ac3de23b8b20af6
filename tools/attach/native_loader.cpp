#include "tools/attach/native_loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "format/base/error.hpp"
#include "format/base/procfs.hpp"
#include "format/wire/layout.hpp"
#include "tools/attach/native_call.hpp"
#include "tools/attach/native_process.hpp"
#include "tools/attach/seccomp.hpp"

namespace tailfin::attach {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kSearchTime = 10s;
constexpr auto kCallTime = 10s;
// Until then, threads that a stop could disturb are left alone.
constexpr auto kChoosyTime = 1s;

[[noreturn]] void Fail(pid_t pid, const std::string& cause) {
  throw Error(fmt::format("cannot attach to process {}: {}", pid, cause));
}

std::optional<std::string> WhyNot(pid_t pid, const NativeProcess& process,
                                  const std::string& library_path) {
  const auto reason = process.WhyNotLoadable(library_path);
  return reason ? reason : SeccompHazard(pid);
}

bool IsWorthStopping(pid_t pid, pid_t tid, bool is_choosy) {
  const std::string state = StatusField(tid, "State");
  if (state.starts_with('T')) {
    Fail(pid, fmt::format("it is stopped; continue it with `kill -CONT {}` and try again", pid));
  }
  if (!state.starts_with('R') && !state.starts_with('S')) return false;
  if (ReadWholeFile(fmt::format("/proc/{}/comm", tid)) ==
      fmt::format("{}\n", wire::kLinkThreadName)) {
    return false;
  }
  // A thread may have filters that the one we checked has not.
  if (StatusField(tid, "Seccomp_filters") != StatusField(pid, "Seccomp_filters")) return false;
  const std::string call = ReadWholeFile(fmt::format("/proc/{}/syscall", tid)).value_or("");
  return !is_choosy || !MayEndShort(strtol(call.c_str(), nullptr, 10));
}

bool IsInterrupted() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

void SearchAndLoad(pid_t pid, NativeProcess& process, const LoadRequest& request) {
  symbols::ProcessUnwinder unwinder(process.store(), symbols::TargetFiles(pid));
  const Deadline start = Clock::now();
  const Deadline deadline = start + kSearchTime;
  for (Deadline refreshed = start; Clock::now() < deadline; std::this_thread::sleep_for(500us)) {
    if (IsInterrupted()) Fail(pid, "interrupted");
    const std::vector<pid_t> threads = ListNumbers(fmt::format("/proc/{}/task", pid));
    if (threads.empty() || StatusField(pid, "State").starts_with('Z')) ThrowDenied(pid);
    for (const pid_t tid : threads) {
      if (!IsWorthStopping(pid, tid, Clock::now() < start + kChoosyTime)) continue;
      if (Clock::now() > refreshed + 500ms) {  // Or a walk would, while the thread waits.
        unwinder.Refresh();
        refreshed = Clock::now();
      }
      TracedThread thread(pid, tid, deadline);
      if (!thread.is_held()) continue;
      const StopPoint point = StopPointOf(thread);
      if (!process.IsSafePoint(point, unwinder.UnwindInPlace(point.registers))) continue;
      if (!process.IsStillMapped()) Fail(pid, "it has just run another program; try again");
      const std::string error = CallAgent(thread, request, Clock::now() + kCallTime);
      if (!error.empty()) {
        Fail(pid, fmt::format("{} (it runs as user {})", error,
                              strtoul(StatusField(pid, "Uid").c_str(), nullptr, 10)));
      }
      return;
    }
  }
  const std::string tracer = StatusField(pid, "TracerPid");
  Fail(pid, tracer != "0" ? fmt::format("process {} is tracing it; detach that first", tracer)
                          : "no thread came to a point where loading a library is safe; try again, "
                            "or use --outside");
}

}  // namespace

std::optional<std::string> WhyNotLoadable(pid_t pid, const std::string& library_path) {
  return WhyNot(pid, NativeProcess(pid), library_path);
}

void LoadIntoNative(pid_t pid, const std::string& library_path, const std::string& options,
                    const std::string& path_there) {
  NativeProcess process(pid);
  if (const auto reason = WhyNot(pid, process, library_path))
    Fail(pid, *reason + "; use --outside");
  const LoadRequest request = process.Plan(path_there.empty() ? library_path : path_there, options);
  RunAsTracer([&] { SearchAndLoad(pid, process, request); });
}

}  // namespace tailfin::attach
