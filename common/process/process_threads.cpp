#include "common/process/process_threads.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cinttypes>

#include "common/process/procfs.hpp"

namespace tailfin {

ProcessThreads::ProcessThreads(pid_t pid)
    : pid_(pid), folder_(open(fmt::format("/proc/{}/task", pid).c_str(), O_PATH | O_CLOEXEC)) {
  const std::string status = Read(pid, "status");
  if (status.empty()) return;
  const std::optional<pid_t> inner = ProcessStatus(status).InnerId();
  is_nested_ = inner.has_value();
  inner_pid_ = inner.value_or(pid);
}

// The folder has a link for each thread, beside its own two.
size_t ProcessThreads::Count() const {
  struct stat folder {};
  return fstat(folder_.get(), &folder) == 0 ? folder.st_nlink - 2 : 0;
}

std::vector<pid_t> ProcessThreads::List() const {
  return ListNumbers(fmt::format("/proc/self/fd/{}", folder_.get()));
}

std::string ProcessThreads::Read(pid_t thread, const char* file) const {
  const Descriptor opened(
      openat(folder_.get(), fmt::format("{}/{}", thread, file).c_str(), O_RDONLY | O_CLOEXEC));
  char text[4096];
  return {text, static_cast<size_t>(std::max<ssize_t>(read(opened.get(), text, sizeof text), 0))};
}

std::optional<RunCount> ProcessThreads::ReadRunCount(pid_t thread) const {
  RunCount count;
  const int found = sscanf(Read(thread, "schedstat").c_str(), "%" SCNd64 " %*u %" SCNu64,
                           &count.cpu_time, &count.times_run);
  return found == 2 && count.times_run != 0 ? std::optional(count) : std::nullopt;
}

pid_t ProcessThreads::InnerId(pid_t thread) const {
  return is_nested_ ? ProcessStatus(Read(thread, "status")).InnerId().value_or(thread) : thread;
}

std::string ProcessThreads::Name(pid_t thread) const {
  std::string name = Read(thread, "comm");
  if (!name.empty()) name.pop_back();
  return name;
}

}  // namespace tailfin
