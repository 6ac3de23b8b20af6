// An agent without a thread holds no descriptor, and only a privileged daemon can reopen its memory
// through /proc. Any other gives each such memory to a keeper: a process that does nothing but
// outlive the daemon, hand the memories to the next one, and exit when their processes have ended.
//
//   daemon: hold PID, with the memory as a descriptor | drop INODE
//   keeper: held PID, with each memory, and then end; once, to each daemon that connects
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "common/base/file.hpp"

namespace tailfin::daemon {

// The only argument of a keeper, which is the daemon's program.
inline constexpr std::string_view kKeeperFlag = "--keeper";
// Its standard input is the listening socket.
int RunKeeper();

// The daemon's side. On the control thread.
class Keeper {
 public:
  explicit Keeper(std::string folder) : folder_(std::move(folder)) {}

  // What an earlier daemon has left with a keeper, by process.
  std::multimap<pid_t, Descriptor> Connect();
  // Starts a keeper if none runs.
  void Hold(pid_t pid, const Descriptor& memory);
  void Drop(uint64_t inode) const;
  // The keeper exits once it holds nothing.
  void Leave() { socket_ = Descriptor(); }

 private:
  bool Dial();
  void Start();

  const std::string folder_;
  Descriptor socket_;
};

}  // namespace tailfin::daemon
