#include "daemon/features/observe/wait_reason.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/process/symbols/process_memory.hpp"

namespace tailfin::daemon {
namespace {

using Reason = model::WaitReason;

// Reading the link never waits for the file's file system.
Reason ReasonOfDescriptor(pid_t pid, pid_t thread, char state, uint64_t descriptor) {
  char bytes[16];
  const std::string path =
      fmt::format("/proc/{}/task/{}/fd/{}", pid, thread, static_cast<int>(descriptor));
  const std::string_view target(bytes,
                                std::max<ssize_t>(readlink(path.c_str(), bytes, sizeof bytes), 0));
  if (target.starts_with("socket:")) return Reason::kSocket;
  if (target.starts_with("pipe:")) return Reason::kPipe;
  if (target.starts_with("anon_inode:")) return Reason::kPoll;
  if (target.starts_with("/dev/pts") || target.starts_with("/dev/tty")) return Reason::kTerminal;
  return state == 'D' ? Reason::kDisk : target.empty() ? Reason::kUnknown : Reason::kFile;
}

// Clients poll their one socket to have a time limit.
Reason ReasonOfPoll(pid_t pid, pid_t thread, uint64_t array, uint64_t count) {
  if (count != 1) return count == 0 ? Reason::kSleep : Reason::kPoll;
  pollfd watched{-1, 0, 0};
  symbols::ReadProcessMemory(pid, array, sizeof watched)
      .copy(reinterpret_cast<char*>(&watched), sizeof watched);
  return ReasonOfDescriptor(pid, thread, 'S', watched.fd);
}

// x86-64 keeps some calls whose work newer ones do too, with the same first arguments.
int64_t NewerFormOf(int64_t call) {
#ifdef __x86_64__
  constexpr auto kForms = std::to_array<std::pair<int, int>>({{SYS_vfork, SYS_clone},
                                                              {SYS_pause, SYS_rt_sigsuspend},
                                                              {SYS_poll, SYS_ppoll},
                                                              {SYS_select, SYS_pselect6},
                                                              {SYS_epoll_wait, SYS_epoll_pwait},
                                                              {SYS_open, SYS_openat}});
  for (const auto& [older, newer] : kForms) {
    if (call == older) return newer;
  }
#endif
  return call;
}

bool IsJavaLock(std::string_view holder) {
  return holder.starts_with("java.util.concurrent.locks.Reentrant") ||
         holder == "java.util.concurrent.locks.StampedLock" ||
         holder == "java.util.concurrent.Semaphore";
}

// The nearest of the JDK's own frames that says why.
Reason ReasonOfPark(const hotspot::JavaStack& stack) {
  Reason reason = Reason::kCondition;
  for (const hotspot::JavaFrame& frame : stack.frames) {
    const auto& [holder, name] = std::tie(frame.method->holder, frame.method->name);
    if (!holder.starts_with("java.") && !holder.starts_with("jdk.") && !holder.starts_with("sun."))
      break;
    if (reason == Reason::kCondition && IsJavaLock(holder)) reason = Reason::kLock;
    if (holder == "java.lang.Thread" && name.starts_with("sleep")) return Reason::kSleep;
    if (holder.starts_with("sun.nio.ch.")) return Reason::kSocket;  // A pinned virtual thread.
    if (holder.find("Process") != std::string::npos && name == "waitFor") return Reason::kChild;
  }
  return reason;
}

}  // namespace

Reason ReasonOfCall(pid_t pid, pid_t thread, char state, const BlockedCall& call) {
  if (state == 'T' || state == 't') return Reason::kStopped;
  const auto& arguments = call.arguments;
  switch (NewerFormOf(call.number)) {
    case -1:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
      return Reason::kMemory;
    case SYS_futex:
      return Reason::kCondition;
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
      return Reason::kLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return Reason::kSleep;
    case SYS_wait4:
    case SYS_waitid:
    case SYS_clone:
    case SYS_clone3:
      return Reason::kChild;
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return Reason::kSignal;
    case SYS_accept:
    case SYS_accept4:
      return Reason::kAccept;
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
      return Reason::kSocket;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_sendfile:
    case SYS_splice:
      return ReasonOfDescriptor(pid, thread, state, arguments[0]);
    case SYS_ppoll:
      return ReasonOfPoll(pid, thread, arguments[0], static_cast<uint32_t>(arguments[1]));
    case SYS_pselect6:
      return static_cast<int>(arguments[0]) == 0 ? Reason::kSleep : Reason::kPoll;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_io_uring_enter:
      return Reason::kPoll;
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync:
    case SYS_syncfs:
    case SYS_sync_file_range:
    case SYS_msync:
    case SYS_io_getevents:
      return Reason::kDisk;
    case SYS_openat:
      return state == 'D' ? Reason::kDisk : Reason::kFile;
    default:
      return state == 'D' ? Reason::kDisk : Reason::kUnknown;
  }
}

Reason ReasonOfWaitChannel(char state, std::string_view function) {
  constexpr auto kParts = std::to_array<std::pair<std::string_view, Reason>>({
      {"futex", Reason::kCondition},
      {"nanosleep", Reason::kSleep},
      {"accept", Reason::kAccept},
      {"poll", Reason::kPoll},
      {"select", Reason::kPoll},
      {"pipe", Reason::kPipe},
      {"do_wait", Reason::kChild},
      {"kernel_clone", Reason::kChild},
      {"unix_", Reason::kSocket},
      {"sk_", Reason::kSocket},
      {"skb_", Reason::kSocket},
      {"locks_", Reason::kLock},
      {"sig", Reason::kSignal},
      {"pause", Reason::kSignal},
  });
  if (state == 'T' || state == 't') return Reason::kStopped;
  for (const auto& [part, reason] : kParts) {
    if (function.find(part) != std::string_view::npos && (state != 'D' || reason == Reason::kChild))
      return reason;
  }
  return state == 'D' ? Reason::kDisk : Reason::kUnknown;
}

bool WaitsInJdk(const hotspot::JavaStack& stack) {
  if (stack.frames.empty()) return false;
  const hotspot::JavaFrame& leaf = stack.frames[0];
  const std::string& holder = leaf.method->holder;
  return leaf.kind != hotspot::FrameKind::kNative || holder.starts_with("java.") ||
         holder.starts_with("jdk.") || holder.starts_with("sun.");
}

Reason ReasonOfJavaFrames(const hotspot::JavaStack& stack, Reason of_call) {
  if (!WaitsInJdk(stack) || of_call == Reason::kStopped) return of_call;
  const hotspot::JavaMethod& leaf = *stack.frames[0].method;
  const bool is_parked = (leaf.holder.ends_with(".Unsafe") && leaf.name == "park") ||
                         (leaf.holder == "java.lang.Object" && leaf.name.starts_with("wait")) ||
                         (leaf.holder == "java.lang.Thread" && leaf.name.starts_with("sleep"));
  if (is_parked) return ReasonOfPark(stack);
  if (leaf.name == "waitForReferencePendingList") return Reason::kCondition;
  if (of_call == Reason::kCondition) return Reason::kJvm;
  const bool is_vague =
      of_call == Reason::kSocket || of_call == Reason::kPoll || of_call == Reason::kUnknown;
  if (!is_vague) return of_call;
  const auto is_accept = [](const hotspot::JavaFrame& frame) {
    return frame.method->holder.find("ServerSocket") != std::string::npos &&
           frame.method->name.ends_with("ccept");
  };
  if (std::ranges::any_of(std::span(stack.frames).first(std::min<size_t>(stack.frames.size(), 8)),
                          is_accept))
    return Reason::kAccept;
  const bool is_socket =
      leaf.holder == "sun.nio.ch.Net" || leaf.holder.find("Socket") != std::string::npos;
  return is_socket ? Reason::kSocket : of_call;
}

}  // namespace tailfin::daemon
