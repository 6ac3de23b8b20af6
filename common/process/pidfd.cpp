#include "common/process/pidfd.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <condition_variable>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "common/process/procfs.hpp"

namespace tailfin {
namespace {

class StandIns {
 public:
  // Never destroyed, since its thread runs until the program exits.
  static StandIns& Shared() {
    static auto& shared = *new StandIns;
    return shared;
  }

  Descriptor Open(pid_t pid) {
    const std::optional<ProcessStat> stat = ProcessStat::Read(pid);
    int ends[2];
    if (!stat || ProcessStatus::Read(pid).Field("Tgid") != std::to_string(pid) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      return {};
    }
    Descriptor given(ends[0]);
    const std::lock_guard lock(mutex_);
    // Most are used for a moment, and must not pile up until the next look.
    if (++opened_ % 64 == 0) ForgetClosed();
    const Watched& watched =
        watched_[InodeOf(given)] = {pid, stat->start_time(), Descriptor(ends[1])};
    Look(watched);
    if (watched_.size() == 1) has_work_.notify_one();
    return given;
  }

  // Gives whether its process still has its id; false for any other descriptor.
  bool LookNow(const Descriptor& given) {
    const std::lock_guard lock(mutex_);
    const auto found = watched_.find(InodeOf(given));
    return found != watched_.end() && Look(found->second);
  }

 private:
  struct Watched {
    pid_t pid;
    uint64_t start_time;
    Descriptor own_end;
  };

  StandIns() {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    std::thread([this] { Run(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  static ino_t InodeOf(const Descriptor& socket) {
    struct stat status {};
    return fstat(socket.get(), &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
  }

  // A main thread that has left is a zombie, while the process lives on.
  static bool Look(const Watched& watched) {
    constexpr size_t kThreads = 20;  // In proc(5).
    const std::optional<ProcessStat> stat = ProcessStat::Read(watched.pid);
    if (!stat && (errno == EMFILE || errno == ENFILE)) return true;
    const bool has_id = stat && stat->start_time() == watched.start_time;
    if (!has_id || ((stat->state() == 'Z' || stat->state() == 'X') && stat->Field(kThreads) <= 1))
      shutdown(watched.own_end.get(), SHUT_WR);
    return has_id;
  }

  void ForgetClosed() {
    std::erase_if(watched_, [](const auto& entry) {
      pollfd end{entry.second.own_end.get(), POLLIN, 0};
      return poll(&end, 1, 0) > 0;
    });
  }

  // With many processes it looks less often, and so stays under a hundredth of a core.
  [[noreturn]] void Run() {
    using namespace std::chrono_literals;
    for (std::unique_lock lock(mutex_);;) {
      has_work_.wait(lock, [this] { return !watched_.empty(); });
      has_work_.wait_for(lock, 10ms + watched_.size() * 4ms);
      ForgetClosed();
      for (const auto& [inode, watched] : watched_) Look(watched);
    }
  }

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable has_work_;
  std::map<ino_t, Watched> watched_;  // By the inode of the end that was given out.
  size_t opened_ = 0;
};

Descriptor AskKernel(pid_t pid) {
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

}  // namespace

bool HasKernelPidfds() {
  static const bool has = AskKernel(getpid()) || (errno != ENOSYS && errno != EPERM);
  return has;
}

Descriptor OpenPidfd(pid_t pid) {
  return HasKernelPidfds() ? AskKernel(pid) : StandIns::Shared().Open(pid);
}

bool IsReadable(const Descriptor& descriptor, int timeout_milliseconds) {
  if (!HasKernelPidfds()) StandIns::Shared().LookNow(descriptor);
  pollfd watched{descriptor.get(), POLLIN, 0};
  return poll(&watched, 1, timeout_milliseconds) > 0;
}

bool HasItsId(const Descriptor& pidfd) {
  if (!HasKernelPidfds()) return StandIns::Shared().LookNow(pidfd);
  return syscall(SYS_pidfd_send_signal, pidfd.get(), 0, nullptr, 0) == 0 || errno == EPERM;
}

}  // namespace tailfin
