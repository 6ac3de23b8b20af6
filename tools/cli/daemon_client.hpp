// A connection to the daemon's control socket.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "proto/control.pb.h"

namespace tailfin::cli {

// A file of this install, such as "lib/libtailfin.so".
std::string InstalledPath(const std::string& relative);
// The absolute path of the folder that the environment names.
std::string Home();

class DaemonClient {
 public:
  // To the user's own daemon, or else the host-wide one. Nothing if neither runs.
  static std::optional<DaemonClient> Connect();
  static std::optional<DaemonClient> ConnectTo(const std::string& home);
  // If neither runs, starts the user's own with the limits of the last one.
  static DaemonClient ConnectOrStart();
  // Starts it with these flags unless it runs.
  static DaemonClient StartOwn(const std::vector<std::string>& flags);
  // Starts a daemon that is a child of this process and ends with it, in a temporary folder.
  static DaemonClient StartPrivate(const std::vector<std::string>& flags);

  // Throws the daemon's error, and tells the user its notices.
  control::Reply Call(control::Request request);

  control::Status Status();
  // With every snapshot. A pid of 0 lists the streams of all processes, which may be many.
  control::Reply List(pid_t pid = 0);
  // Everything committed so far is then in the chunks of the reply. A pid of 0 means all.
  control::Reply Flush(pid_t pid, bool finish = false);
  // The same, and first adds a thread dump to the recording of each process that lives.
  control::Reply FlushWithThreads(pid_t pid, bool finds_holders = false);
  void Configure(pid_t pid, control::Configure::Action action, const std::string& options = "");
  // Nothing if it has been evicted since the daemon listed it.
  std::optional<File> OpenChunk(const control::Chunk& chunk);
  // Returns once the daemon has sealed its chunks and ended.
  void Stop();

  const std::string& home() const { return home_; }
  pid_t daemon_pid() const { return daemon_pid_; }

 private:
  DaemonClient(Descriptor socket, std::string home);
  std::string Receive(size_t size);

  Descriptor socket_;
  std::string home_;
  pid_t daemon_pid_ = 0;
  uid_t daemon_user_ = 0;
  Descriptor enclosure_;  // Of the last reply.
};

}  // namespace tailfin::cli
