#include "agent/core/os_threads.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace tailfin::agent {
namespace {

std::string ReadThreadFile(pid_t thread, const char* name) {
  char text[4096];
  const int fd = open(("/proc/self/task/" + std::to_string(thread) + '/' + name).c_str(), O_RDONLY);
  const ssize_t size = read(fd, text, sizeof text);
  close(fd);
  return {text, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

std::vector<pid_t> ListOtherThreads() {
  std::vector<pid_t> threads;
  DIR* const folder = opendir("/proc/self/task");
  if (folder == nullptr) return threads;
  const pid_t own = gettid();
  while (const dirent* entry = readdir(folder)) {
    if (const pid_t id = atoi(entry->d_name); id > 0 && id != own) threads.push_back(id);
  }
  closedir(folder);
  return threads;
}

// The folder has a link for each thread, and two of its own.
size_t CountOtherThreads() {
  struct stat folder {};
  return stat("/proc/self/task", &folder) == 0 ? folder.st_nlink - 3 : 0;
}

std::string OsNameOf(pid_t thread) {
  std::string name = ReadThreadFile(thread, "comm");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

bool IsHeldBack(pid_t thread, int signal) {
  const std::string status = ReadThreadFile(thread, "status");
  const auto has_signal = [&](std::string_view key) {
    const size_t line = status.find(key);
    return line != std::string::npos &&
           (strtoull(&status[line + key.size()], nullptr, 16) >> (signal - 1) & 1) != 0;
  };
  // The agent's worker blocks every signal, which is nothing to tell the user.
  return has_signal("\nSigPnd:") && has_signal("\nSigBlk:") &&
         OsNameOf(thread) != kWorkerThreadName;
}

}  // namespace tailfin::agent
