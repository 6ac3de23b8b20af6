// The lock and the sockets in the daemon's folder, which a cleaner of old files may delete.
//
// The subfolder kAgentsFolder has a second socket for agents and none for commands, so a container
// that mounts it can be recorded but can read no recording. It is never removed or replaced, since
// a mount would stay with the old one.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/file.hpp"

namespace tailfin::daemon {

class Home {
 public:
  // Makes the folder and locks it. The lock goes when the daemon does, however that happens.
  // Every user can reach the sockets of one that is public, and nothing else in it.
  Home(std::string path, bool is_public);

  // Locks again if the lock's file has gone. False if another daemon has taken it meanwhile, or if
  // the folder has gone too and is not public.
  bool KeepLock();
  // When the last daemon in this folder last called KeepLock, as each does every second; 0 if there
  // was none.
  int64_t last_daemon_ended() const { return last_daemon_ended_; }

  bool Has(const char* name) const;
  Descriptor ListenForAgents() const;
  Descriptor ListenForClients() const;
  // Gives a listener in the agents' folder, unless the last one is still in place. Whoever has
  // mounted that folder writable may have put anything there, so a failure is only logged.
  Descriptor KeepAgentsFolder();
  // Puts the passive mark in both folders if the daemon can sample the kernel, or else removes it.
  void KeepPassiveMarks() const;
  // With the marks. Those of a daemon that has taken the folder stay.
  void RemoveSockets() const;

 private:
  std::string PathOf(const char* name) const { return path_ + '/' + name; }
  void Make(const std::string& folder) const;
  void RefuseAgentsFolder() const;
  void SetPassiveMarks(bool are_wanted) const;
  void Lock();
  bool HoldsLock() const;
  Descriptor Listen(const std::string& folder, const char* name, int type) const;

  const std::string path_;
  const std::string agents_folder_;
  const bool is_public_;
  Descriptor lock_;
  int64_t last_daemon_ended_ = 0;
  ino_t agents_folder_socket_ = 0;
  bool is_agents_folder_failing_ = false;
};

}  // namespace tailfin::daemon
