#include "common/process/procfs.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace tailfin {

std::optional<ProcessStat> ProcessStat::Read(pid_t pid, pid_t thread) {
  return Parse(ReadWholeFile(thread == 0 ? fmt::format("/proc/{}/stat", pid)
                                         : fmt::format("/proc/{}/task/{}/stat", pid, thread))
                   .value_or(""));
}

std::optional<ProcessStat> ProcessStat::Parse(const std::string& text) {
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos || name_end + 3 >= text.size()) return std::nullopt;
  ProcessStat stat;
  const size_t name_start = text.find('(') + 1;
  stat.name_ = text.substr(name_start, name_end - name_start);
  stat.state_ = text[name_end + 2];
  stat.fields_.reserve(64);
  char* end = nullptr;
  for (const char* at = &text[name_end + 3];; at = end) {
    const uint64_t field = strtoull(at, &end, 10);
    if (end == at) return stat;
    stat.fields_.push_back(field);
  }
}

ProcessStatus ProcessStatus::Read(pid_t id) {
  return ProcessStatus(ReadWholeFile(fmt::format("/proc/{}/status", id)).value_or(""));
}

std::string ProcessStatus::Field(std::string_view key) const {
  const size_t line = text_.find(fmt::format("\n{}:\t", key));
  if (line == std::string::npos) return {};
  const size_t begin = line + key.size() + 3;
  return text_.substr(begin, text_.find('\n', begin) - begin);
}

std::vector<uint32_t> ProcessStatus::Numbers(std::string_view key) const {
  std::vector<uint32_t> numbers;
  const std::string field = Field(key);
  char* end = nullptr;
  for (const char* at = field.c_str();; at = end) {
    const uint64_t number = strtoull(at, &end, 10);
    if (end == at) return numbers;
    numbers.push_back(number);
  }
}

std::optional<pid_t> ProcessStatus::InnerId() const {
  const std::vector<uint32_t> ids = Numbers("NSpid");
  return ids.size() > 1 ? std::optional<pid_t>(ids.back()) : std::nullopt;
}

std::vector<pid_t> ListNumbers(const std::string& folder) {
  std::vector<pid_t> numbers;
  if (DIR* const stream = opendir(folder.c_str())) {
    while (const dirent* entry = readdir(stream)) {
      if (isdigit(entry->d_name[0]) != 0) numbers.push_back(atoi(entry->d_name));
    }
    closedir(stream);
  }
  return numbers;
}

pid_t LivingThread(pid_t pid) {
  const auto lives = [pid](pid_t thread) {
    const auto stat = ProcessStat::Read(pid, thread);
    return stat && stat->state() != 'Z' && stat->state() != 'X';
  };
  if (lives(pid)) return pid;
  for (const pid_t thread : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    if (lives(thread)) return thread;
  }
  return pid;
}

std::string ReadProgramPath(pid_t pid) {
  std::error_code unknown;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), unknown);
}

const std::string& ReadBootId() {
  static const auto& id =
      *new std::string(ReadWholeFile("/proc/sys/kernel/random/boot_id").value_or("").substr(0, 36));
  return id;
}

std::vector<pid_t> ListChildren(pid_t pid) {
  std::vector<pid_t> children;
  for (const pid_t thread : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    std::istringstream list(
        ReadWholeFile(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or(""));
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace tailfin
