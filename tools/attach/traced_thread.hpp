// Holds one thread of another process with ptrace, and explains why that may be denied.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tools/attach/errors.hpp"

namespace tailfin::attach {

// By which glibc has each thread change its user. It also carries the agent's samples.
inline constexpr int kSetIdSignal = 33;

using Deadline = std::chrono::steady_clock::time_point;

// The value of a line of /proc/ID/status, such as "State"; empty if there is none.
std::string StatusField(pid_t id, std::string_view key);

// Says why this user may not trace or read the process, and what would allow it. The error is
// a PtraceDenied unless the process has ended.
[[noreturn]] void ThrowDenied(pid_t pid);

// Runs `work` on a thread of its own, with signals held back. The kernel lets go of whatever that
// thread still traces when it ends, even of a thread that could not be stopped.
void RunAsTracer(const std::function<void()>& work);

// One thread, stopped by ptrace until the end of the scope. Use it within RunAsTracer.
class TracedThread {
 public:
  // Throws if tracing is denied.
  TracedThread(pid_t pid, pid_t tid, Deadline deadline);
  TracedThread(const TracedThread&) = delete;
  TracedThread& operator=(const TracedThread&) = delete;
  ~TracedThread();

  // False if it has ended, another tracer has it, or it was just taking a signal or stopping.
  bool is_held() const { return is_held_; }
  pid_t tid() const { return tid_; }

  // Throws if it fails.
  void Request(int request, uint64_t address, const void* data) const;
  void Write(uint64_t address, std::string_view bytes) const;
  // Also into code. Both the address and the size are whole words.
  void Poke(uint64_t address, std::string_view bytes) const;

  // Lets it run until a signal other than SIGSTOP is about to be delivered. Gives the signal, which
  // is then dropped; nothing if the deadline passes or the thread ends.
  std::optional<int> RunUntilSignal(Deadline deadline);

 private:
  std::optional<int> AwaitStop(Deadline deadline) const;

  pid_t tid_;
  bool is_held_ = false;
  int signal_to_pass_ = 0;
};

}  // namespace tailfin::attach
