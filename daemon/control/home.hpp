// The lock and the sockets in the daemon's folder, which a cleaner of old files may delete.
#pragma once

#include <string>

#include "format/base/file.hpp"

namespace tailfin::daemon {

class Home {
 public:
  // Makes the folder and locks it. The lock goes when the daemon does, however that happens.
  // Every user can reach the sockets of one that is public, and nothing else in it.
  Home(std::string path, bool is_public);

  // Locks again if the lock's file has gone. False if another daemon has taken it meanwhile, or if
  // the folder has gone too and is not public.
  bool KeepLock();

  bool Has(const char* name) const;
  Descriptor ListenForAgents() const;
  Descriptor ListenForClients() const;
  // Those of a daemon that has taken the folder stay.
  void RemoveSockets() const;

 private:
  std::string PathOf(const char* name) const { return path_ + '/' + name; }
  void Make() const;
  void Lock();
  bool HoldsLock() const;
  Descriptor Listen(const char* name, int type) const;

  const std::string path_;
  const bool is_public_;
  Descriptor lock_;
};

}  // namespace tailfin::daemon
