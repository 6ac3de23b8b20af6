// The daemon's side of format/wire/fault_area.hpp. Nothing in the file is trusted.
//
// The file is read, not mapped: touching a page would allocate it, and most areas stay empty.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "daemon/ingest/fatal_signal.hpp"
#include "format/wire/fault_area.hpp"

namespace tailfin::daemon {

struct CrashedThread {
  pid_t id = 0;
  std::string name;
  std::vector<uint64_t> frames;
  bool is_truncated = false;
  char state = 'R';
};

// A checked copy of a FaultRecord.
struct Fault {
  NotedSignal signal;
  CrashedThread thread;
  std::vector<CrashedThread> other_threads = {};
};

class FaultMemory {
 public:
  // Throws unless the file is sealed against shrinking and holds an area of this version.
  FaultMemory(const Descriptor& file, pid_t maker);
  // For an area that the daemon can see in /proc, and may not open.
  FaultMemory(uint64_t inode, pid_t maker) : inode_(inode), maker_(maker) {}

  uint64_t inode() const { return inode_; }
  pid_t maker() const { return maker_; }  // The others that map it are its forks.
  model::Nanos began() const { return began_; }
  const std::string& ProcessName() const { return process_name_; }
  void KeepStill(bool is_on) const;

  // Frees the records of a program that has ended, and gives its last. `inner_pid` is its id in its
  // own pid namespace.
  std::optional<Fault> Take(pid_t inner_pid) const;
  // Frees nothing; 0 if the process has no fatal record.
  int FindFatalSignal(pid_t inner_pid) const;
  // The id in the newest fatal record of this signal, for a process whose own is not known.
  std::optional<pid_t> FindVictim(int signal, model::Nanos since) const;

 private:
  // Calls `visit` with the offset and the fields, all but the frames, of each finished record.
  template <class Visit>
  void ForEachRecord(const Visit& visit) const;
  void Store(size_t offset, uint32_t word) const;

  Descriptor file_;
  model::Nanos began_ = 0;
  std::string process_name_;
  uint64_t inode_ = 0;
  pid_t maker_;
};

}  // namespace tailfin::daemon
