#include "agent/platform/os_threads.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "agent/platform/newer_glibc.hpp"
#include "agent/platform/signal_mask.hpp"

[[gnu::weak]] extern char is_single_threaded TAILFIN_IF_PRESENT(__libc_single_threaded);

namespace tailfin::agent {
namespace {

constinit thread_local bool is_own_thread = false;

std::string ReadThreadFile(pid_t thread, const char* name) {
  return ReadProcFile(("/proc/self/task/" + std::to_string(thread) + '/' + name).c_str());
}

}  // namespace

int StartOwnThread(pthread_t& thread, void* (*routine)(void*), void* argument) {
  const SignalsBlocked inherited(kHostSignals);
  int error = EINVAL;
  // glibc takes the program's thread-local variables out of the stack, and refuses if they fill it.
  for (size_t size = 512 << 10; error == EINVAL && size <= 1 << 30; size *= 4) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, size);
    error = next_pthread_create(&thread, &attributes, routine, argument);
    pthread_attr_destroy(&attributes);
  }
  return error;
}

void BecomeOwnThread(const char* name) {
  is_own_thread = true;
  prctl(PR_SET_NAME, name);
  SetSignalMask(SIG_SETMASK, kHostSignals);
}

bool IsOwnThread() { return is_own_thread; }

bool HasOnlyEverHadOneThread() { return &is_single_threaded != nullptr && is_single_threaded != 0; }

bool RegisterForBarrier() {
  return SystemCall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0) == 0;
}

std::string ReadProcFile(const char* path) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  std::string text(4096, '\0');
  size_t size = 0;
  for (ssize_t count = 0; (count = read(fd, &text[size], text.size() - size)) > 0;) {
    size += count;
    if (size == text.size()) text.resize(2 * size);
  }
  close(fd);
  text.resize(size);
  return text;
}

// opendir would call the host's malloc.
std::vector<pid_t> ListThreads() {
  std::vector<pid_t> threads;
  const int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return threads;
  std::vector<char> entries(4096);
  for (ssize_t size = 0; (size = getdents64(folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[at]);
      if (const pid_t id = atoi(entry.d_name); id > 0) threads.push_back(id);
      at += entry.d_reclen;
    }
  }
  close(folder);
  return threads;
}

// The folder has a link for each thread, and two of its own.
size_t CountThreads() {
  struct stat folder {};
  return stat("/proc/self/task", &folder) == 0 ? folder.st_nlink - 2 : 0;
}

std::vector<pid_t> ListOtherThreads() {
  std::vector<pid_t> threads = ListThreads();
  std::erase(threads, gettid());
  return threads;
}

// The kernel blocks a signal from when it builds the handler's frame until `rt_sigreturn`, which
// covers more than a count in the handler can. A thread that sleeps has blocked it by itself.
void AwaitReturnFromHandlers(int signal) {
  const auto is_in_handler = [&](pid_t thread) {
    constexpr std::string_view kBlocked = "\nSigBlk:\t";
    const std::string status = ReadThreadFile(thread, "status");
    const size_t mask = status.find(kBlocked);
    return mask != std::string::npos && status.find("\nState:\tS") == std::string::npos &&
           status.find("\nState:\tZ") == std::string::npos &&
           (strtoull(&status[mask + kBlocked.size()], nullptr, 16) >> (signal - 1) & 1) != 0;
  };
  int tries = 0;
  for (const pid_t thread : ListOtherThreads()) {
    for (; tries < 5000 && is_in_handler(thread); ++tries) usleep(100);
  }
}

std::string OsNameOf(pid_t thread) {
  std::string name = ReadThreadFile(thread, "comm");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

// The state follows the name in brackets, and the status is the last field.
std::optional<int> ExitStatusOfMainThread() {
  const std::string stat = ReadThreadFile(getpid(), "stat");
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos || stat[name_end + 2] != 'Z') return std::nullopt;
  const int status = atoi(&stat[stat.rfind(' ')]);
  return WEXITSTATUS(status);
}

}  // namespace tailfin::agent
