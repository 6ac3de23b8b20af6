#include "common/process/process_threads.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cinttypes>
#include <sstream>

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
  const int found = sscanf(Read(thread, "schedstat").c_str(), "%" SCNd64 " %" SCNd64 " %" SCNu64,
                           &count.cpu_time, &count.run_delay, &count.times_run);
  return found == 3 && count.times_run != 0 ? std::optional(count) : std::nullopt;
}

std::optional<ProcessStat> ProcessThreads::ReadStat(pid_t thread) const {
  return ProcessStat::Parse(Read(thread, "stat"));
}

uint64_t ProcessThreads::CountVoluntarySwitches(pid_t thread) const {
  const std::string count = ProcessStatus(Read(thread, "status")).Field("voluntary_ctxt_switches");
  return strtoull(count.c_str(), nullptr, 10);
}

std::string ProcessThreads::WaitChannel(pid_t thread) const { return Read(thread, "wchan"); }

// Each line is as "[<0>] do_syscall_64+0x15a/0x340".
std::vector<std::string> ProcessThreads::KernelStack(pid_t thread) const {
  std::vector<std::string> functions;
  std::istringstream lines(Read(thread, "stack"));
  for (std::string line; std::getline(lines, line);) {
    const size_t begin = line.find(' ') + 1, end = line.find('+');
    if (end != std::string::npos) functions.push_back(line.substr(begin, end - begin));
  }
  return functions;
}

pid_t ProcessThreads::InnerId(pid_t thread) const {
  return is_nested_ ? ProcessStatus(Read(thread, "status")).InnerId().value_or(thread) : thread;
}

pid_t ProcessThreads::OuterId(pid_t inner_id) const {
  if (!is_nested_) return inner_id;
  for (const pid_t thread : List()) {
    if (InnerId(thread) == inner_id) return thread;
  }
  return 0;
}

std::string ProcessThreads::Name(pid_t thread) const {
  std::string name = Read(thread, "comm");
  if (!name.empty()) name.pop_back();
  return name;
}

}  // namespace tailfin
