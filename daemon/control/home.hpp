// The lock and the sockets in the daemon's folder, which a cleaner of old files may delete.
#pragma once

#include <string>

#include "format/base/file.hpp"

namespace tailfin::daemon {

class Home {
 public:
  // Makes the folder and locks it. The lock goes when the daemon does, however that happens.
  explicit Home(std::string path);

  // Locks again if the lock's file has gone. False if the folder has gone too, or if another daemon
  // has taken it meanwhile.
  bool KeepLock();

  bool Has(const char* name) const;
  Descriptor ListenForAgents() const;
  Descriptor ListenForClients() const;
  // Those of a daemon that has taken the folder stay.
  void RemoveSockets() const;

 private:
  std::string PathOf(const char* name) const { return path_ + '/' + name; }
  void Lock();
  bool HoldsLock() const;
  Descriptor Listen(const char* name, int type) const;

  const std::string path_;
  Descriptor lock_;
};

}  // namespace tailfin::daemon
