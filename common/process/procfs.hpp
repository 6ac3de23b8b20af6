// What /proc says about a process or thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "common/process/pidfd.hpp"
#include "common/process/sandbox/filter_count.hpp"

namespace tailfin {

class ProcessStat {
 public:
  // Nothing if it has ended. With a thread id, the figures are that thread's alone.
  static std::optional<ProcessStat> Read(pid_t pid, pid_t thread = 0);
  static std::optional<ProcessStat> Parse(const std::string& text);

  const std::string& name() const { return name_; }
  char state() const { return state_; }
  bool IsStopped() const { return state_ == 'T' || state_ == 't'; }
  // Whether the kernel has begun to take the thread apart.
  bool IsExiting() const { return (Field(9) & 4) != 0; }
  bool IsOfKernel() const { return (Field(9) & 0x200000) != 0; }
  // By its number in proc(5), from 4.
  uint64_t Field(size_t number) const {
    return number - 4 < fields_.size() ? fields_[number - 4] : 0;
  }
  pid_t parent() const { return static_cast<pid_t>(Field(4)); }
  uint64_t threads() const { return Field(20); }
  uint64_t start_time() const { return Field(22); }

 private:
  std::string name_;
  char state_ = '?';
  std::vector<uint64_t> fields_;
};

// The text of /proc/ID/status. That of a process that has ended has no fields.
class ProcessStatus {
 public:
  explicit ProcessStatus(std::string text) : text_(std::move(text)) {}
  // The id of a thread will do too.
  static ProcessStatus Read(pid_t id);

  // The rest of a line such as "State"; empty if there is none.
  std::string Field(std::string_view key) const;
  std::vector<uint32_t> Numbers(std::string_view key) const;
  // See sandbox::CountFilters.
  int64_t CountFilters() const { return sandbox::CountFilters(text_); }
  // The id by which it knows itself, if that is in a pid namespace below ours.
  std::optional<pid_t> InnerId() const;

 private:
  std::string text_;
};

// The entries of a folder that are numbers, such as the threads in /proc/PID/task.
std::vector<pid_t> ListNumbers(const std::string& folder);

std::vector<pid_t> ListChildren(pid_t pid);

// The pid itself, or another of the process's threads if the main one has left. /proc shows memory
// and files only through a thread that lives.
pid_t LivingThread(pid_t pid);

// The file that the process runs; empty if it has ended or keeps that private.
std::string ReadProgramPath(pid_t pid);

// It differs each time that the machine starts.
const std::string& ReadBootId();

void RaiseDescriptorLimit();

}  // namespace tailfin
