#include "tools/attach/native_loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "format/wire/layout.hpp"
#include "tools/attach/memory_limits.hpp"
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

template <class Failure = Error>
[[noreturn]] void Fail(pid_t pid, const std::string& cause) {
  throw Failure(fmt::format("cannot attach to process {}: {}", pid, cause));
}

bool IsLinkThread(pid_t tid) {
  return ReadWholeFile(fmt::format("/proc/{}/comm", tid)) ==
         fmt::format("{}\n", wire::kLinkThreadName);
}

bool IsWorthStopping(pid_t pid, pid_t tid, bool is_choosy) {
  const std::string state = StatusField(tid, "State");
  if (state.starts_with('T')) {
    Fail(pid, fmt::format("it is stopped; continue it with `kill -CONT {}` and try again", pid));
  }
  if (!state.starts_with('R') && !state.starts_with('S')) return false;
  if (IsLinkThread(tid)) return false;
  const std::string call = ReadWholeFile(fmt::format("/proc/{}/syscall", tid)).value_or("");
  return !is_choosy || !MayEndShort(strtol(call.c_str(), nullptr, 10));
}

bool IsInterrupted() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

std::vector<pid_t> ThreadsOf(pid_t pid) { return ListNumbers(fmt::format("/proc/{}/task", pid)); }

// False also where that cannot be seen. Only a thread that runs has to be stopped to tell.
bool IsBelowSignalFrame(pid_t pid, pid_t tid, const NativeProcess& process,
                        symbols::ProcessUnwinder& unwinder) {
  std::optional<symbols::NativeStack> stack = unwinder.UnwindBlocked(tid);
  if (!stack && StatusField(tid, "State").starts_with('R')) {
    RunAsTracer([&] {
      const TracedThread thread(pid, tid, Clock::now() + 1s);
      if (thread.is_held()) stack = unwinder.UnwindInPlace(StopPointOf(thread).registers);
    });
  }
  return stack && process.HasSignalFrame(*stack);
}

// A handler that never returns, as where a server forks its workers in one. Several looks tell that
// from a handler that happens to be running.
bool LivesBelowSignalFrame(pid_t pid, NativeProcess& process) {
  constexpr int kLooks = 5;
  symbols::ProcessUnwinder unwinder(process.store(), symbols::TargetFiles(LivingThread(pid)));
  try {
    for (int look = 0; look < kLooks; ++look, std::this_thread::sleep_for(10ms)) {
      bool has_seen_any = false;
      for (const pid_t tid : ThreadsOf(pid)) {
        if (IsLinkThread(tid) || StatusField(tid, "State").starts_with('Z')) continue;
        if (!IsBelowSignalFrame(pid, tid, process, unwinder)) return false;
        has_seen_any = true;
      }
      if (!has_seen_any) return false;
    }
  } catch (const PtraceDenied&) {
    return false;  // Loading will say so.
  }
  return true;
}

std::optional<std::string> WhyNot(pid_t pid, NativeProcess& process,
                                  const std::string& library_path) {
  if (auto reason = process.WhyNotLoadable(library_path)) return reason;
  if (auto hazard = CheckSandbox(pid).hazard) return hazard;
  if (auto hazard = MemoryHazard(LivingThread(pid))) return hazard;
  if (LivesBelowSignalFrame(pid, process)) {
    return "it lives below a signal handler, where loading a library is not safe";
  }
  return std::nullopt;
}

struct Patience {
  Clock::duration for_search;
  Clock::duration for_call;
};

void SearchAndCall(pid_t pid, NativeProcess& process, const LoadRequest& request,
                   Patience patience) {
  symbols::ProcessUnwinder unwinder(process.store(), symbols::TargetFiles(LivingThread(pid)));
  const Deadline start = Clock::now();
  const Deadline deadline = start + patience.for_search;
  for (Deadline refreshed = start; Clock::now() < deadline; std::this_thread::sleep_for(500us)) {
    if (IsInterrupted()) Fail(pid, "interrupted");
    const std::vector<pid_t> threads = ThreadsOf(pid);
    if (threads.empty() || StatusField(LivingThread(pid), "State").starts_with('Z')) {
      ThrowDenied(pid);
    }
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
      std::string error;
      try {
        error = CallAgent(thread, request, Clock::now() + patience.for_call);
      } catch (const NoSafePoint& risk) {
        Fail<NoSafePoint>(pid, risk.what());
      }
      if (!error.empty()) {
        Fail(pid, fmt::format("{} (it runs as user {})", error,
                              strtoul(StatusField(pid, "Uid").c_str(), nullptr, 10)));
      }
      return;
    }
  }
  if (const std::string tracer = StatusField(LivingThread(pid), "TracerPid"); tracer != "0") {
    Fail<NoSafePoint>(pid, fmt::format("process {} is tracing it; detach that first", tracer));
  }
  Fail<NoSafePoint>(pid, "no thread came to a point where loading a library is safe");
}

}  // namespace

std::optional<std::string> WhyNotLoadable(pid_t pid, const std::string& library_path) {
  NativeProcess process(pid);
  return WhyNot(pid, process, library_path);
}

void LoadIntoNative(pid_t pid, const std::string& library_path, const std::string& options,
                    const std::string& path_there) {
  NativeProcess process(pid);
  if (const auto reason = WhyNot(pid, process, library_path)) {
    Fail<NoSafePoint>(pid, *reason);
  }
  const LoadRequest request = process.Plan(path_there.empty() ? library_path : path_there, options);
  RunAsTracer([&] { SearchAndCall(pid, process, request, {kSearchTime, kCallTime}); });
}

bool CallLeave(pid_t pid) noexcept {
  try {
    NativeProcess process(pid);
    // The stub makes system calls too, and the process may have entered a sandbox by now.
    if (!process.CanLeave() || CheckSandbox(pid).hazard) return false;
    LoadRequest request = process.Plan("", "");
    request.function = kLeaveFunction;
    request.minds_locked_memory = false;
    RunAsTracer([&] { SearchAndCall(pid, process, request, {500ms, 500ms}); });
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace tailfin::attach
