#include "tools/attach/traced_thread.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <future>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "common/process/procfs.hpp"
#include "tools/attach/native_call.hpp"

namespace tailfin::attach {
namespace {

bool IsEventStop(int status) { return status >> 16 == PTRACE_EVENT_STOP; }

}  // namespace

std::string StatusField(pid_t id, std::string_view key) {
  return ProcessStatus::Read(id).Field(key);
}

void ThrowDenied(pid_t pid) {
  const auto deny = [&](const std::string& cause) {
    return PtraceDenied(fmt::format("cannot attach to process {}: {}", pid, cause));
  };
  const pid_t thread = LivingThread(pid);
  const std::string user = StatusField(thread, "Uid");
  if (user.empty() || StatusField(thread, "State").starts_with('Z')) {
    throw Error(fmt::format("cannot attach to process {}: it is not running; check the pid", pid));
  }
  const bool is_root = geteuid() == 0;
  if (!is_root && std::stoul(user) != geteuid()) {
    throw deny(fmt::format("it belongs to user {}; attach as that user or root", std::stoul(user)));
  }
  struct stat memory {};
  if (!is_root && stat(fmt::format("/proc/{}/mem", thread).c_str(), &memory) == 0 &&
      memory.st_uid != geteuid()) {
    throw deny("it is not dumpable, as after a change of user; attach as root");
  }
  const int scope = std::stoi(ReadWholeFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0"));
  if (scope == 3) throw deny("kernel.yama.ptrace_scope is 3; start it with `tailfin run`");
  if (scope > 0 && !is_root) {
    throw deny(fmt::format(
        "kernel.yama.ptrace_scope is {}; attach as root, start it with `tailfin run`, or run "
        "`sudo sysctl kernel.yama.ptrace_scope=0`",
        scope));
  }
  throw deny(StatusField(getpid(), "Seccomp") == "2"
                 ? "ptrace is denied, and tailfin runs under a seccomp filter; allow ptrace there "
                   "(for Docker, --cap-add SYS_PTRACE), or start it with `tailfin run`"
                 : "ptrace is denied; attach with CAP_SYS_PTRACE and check the AppArmor or SELinux "
                   "policy, or start it with `tailfin run`");
}

void RunAsTracer(const std::function<void()>& work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  std::future<void> outcome = std::async(std::launch::async, work);
  outcome.wait();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  outcome.get();
}

TracedThread::TracedThread(pid_t pid, pid_t tid, Deadline deadline) : tid_(tid) {
  // A tracer that was in the way may have left before we could look, so one denial proves nothing.
  for (int denials = 0; ptrace(PTRACE_SEIZE, tid, 0, 0) != 0;) {
    if (errno == ESRCH || StatusField(tid, "TracerPid") != "0") return;
    if (StatusField(tid, "State").starts_with('Z')) return;
    if (++denials == 10) ThrowDenied(pid);
  }
  const std::optional<BlockedCall> before = ReadBlockedCall(pid, tid);
  ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  const std::optional<int> status = AwaitStop(deadline);
  if (!status) return;
  if (!IsEventStop(*status)) signal_to_pass_ = WSTOPSIG(*status);
  is_held_ = IsEventStop(*status) && WSTOPSIG(*status) == SIGTRAP;
  HideInterruption(*this, before);
}

TracedThread::~TracedThread() { ptrace(PTRACE_DETACH, tid_, 0, signal_to_pass_); }

void TracedThread::Request(int request, uint64_t address, const void* data) const {
  if (ptrace(static_cast<__ptrace_request>(request), tid_, address, data) != 0) {
    throw SystemError(fmt::format("cannot control thread {}", tid_), errno);
  }
}

void TracedThread::Write(uint64_t address, std::string_view bytes) const {
  Poke(address, bytes.substr(0, sizeof(long)));  // Only this way makes a stack grow.
  const iovec local{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  if (process_vm_writev(tid_, &local, 1, &remote, 1, 0) != static_cast<ssize_t>(bytes.size())) {
    throw SystemError(fmt::format("cannot write to the stack of thread {}", tid_), errno);
  }
}

void TracedThread::Poke(uint64_t address, std::string_view bytes) const {
  for (size_t at = 0; at < bytes.size(); at += sizeof(long)) {
    long word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    Request(PTRACE_POKEDATA, address + at, reinterpret_cast<void*>(word));
  }
}

std::optional<int> TracedThread::RunUntilSignal(Deadline deadline) {
  Request(PTRACE_CONT, 0, nullptr);
  while (const std::optional<int> status = AwaitStop(deadline)) {
    const int signal = WSTOPSIG(*status);
    if (IsEventStop(*status)) {
      // While the process is stopped, so is this thread.
      Request(signal == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, 0, nullptr);
    } else if (signal == SIGSTOP) {
      Request(PTRACE_CONT, 0, reinterpret_cast<void*>(SIGSTOP));
    } else if (signal == kSetIdSignal) {
      // A sample's handler would make the kernel forget how to restart the thread's call.
      siginfo_t info{};
      Request(PTRACE_GETSIGINFO, 0, &info);
      Request(PTRACE_CONT, 0,
              reinterpret_cast<void*>(intptr_t{info.si_code == SI_TKILL ? signal : 0}));
    } else {
      return signal;
    }
  }
  return std::nullopt;
}

std::optional<int> TracedThread::AwaitStop(Deadline deadline) const {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  do {
    int status = 0;
    const pid_t changed = waitpid(tid_, &status, __WALL | WNOHANG);
    if (changed != 0)
      return changed > 0 && WIFSTOPPED(status) ? std::optional(status) : std::nullopt;
    constexpr timespec kInCaseItIsIgnored{0, 500'000};
    sigtimedwait(&child, nullptr, &kInCaseItIsIgnored);
  } while (std::chrono::steady_clock::now() < deadline);
  return std::nullopt;
}

}  // namespace tailfin::attach
